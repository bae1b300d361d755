//go:build linux

package containerd

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	cpuPeriod  = 100_000 // microseconds
)

// cgroups says which limits this machine can enforce.
type cgroups struct {
	root                       string
	unified, memory, swap, cpu bool
}

var controllers = sync.OnceValue(func() cgroups { return findCgroups(cgroupRoot) })

func findCgroups(root string) cgroups {
	found := func(pattern string) bool {
		matches, _ := filepath.Glob(filepath.Join(root, pattern))
		return len(matches) > 0
	}
	list, err := os.ReadFile(filepath.Join(root, "cgroup.controllers"))
	if err != nil {
		return cgroups{
			root:   root,
			memory: found("memory/memory.limit_in_bytes"),
			swap:   found("memory/memory.memsw.limit_in_bytes"),
			cpu:    found("cpu/cpu.cfs_quota_us"),
		}
	}
	names := strings.Fields(string(list))
	return cgroups{root: root, unified: true, memory: slices.Contains(names, "memory"), swap: found("*/memory.swap.max"), cpu: slices.Contains(names, "cpu")}
}

func (g cgroups) warnings() (warnings []string) {
	if !g.memory {
		warnings = append(warnings, "memory limits are not enforced: this machine has no memory cgroup")
	} else if !g.swap {
		warnings = append(warnings, "memory limits don't cover swap: the kernel does no swap accounting")
	}
	if !g.cpu {
		warnings = append(warnings, "CPU limits are not enforced: this machine has no CPU cgroup")
	}
	return warnings
}

// limit keeps each figure within what the kernel and runc accept.
func (g cgroups) limit(resources *specs.LinuxResources, c engine.Container) {
	if g.cpu {
		resources.CPU = &specs.LinuxCPU{Shares: new(uint64(min(max(c.CPURequestMilli*1024/1000, 2), 262144)))}
	}
	if g.cpu && c.CPULimitMilli > 0 {
		milli := min(max(c.CPULimitMilli, 10), int64(runtime.NumCPU())*1000)
		resources.CPU.Period, resources.CPU.Quota = new(uint64(cpuPeriod)), new(milli*cpuPeriod/1000)
	}
	if g.memory && c.MemoryLimit > 0 {
		resources.Memory = &specs.LinuxMemory{Limit: new(max(c.MemoryLimit, 6<<20))}
		if g.swap {
			resources.Memory.Swap = resources.Memory.Limit
		}
	}
}

func (c container) cgroup(ctx context.Context) string {
	namespace, _ := namespaces.Namespace(ctx)
	return path.Join("/", namespace, c.ID)
}

var someOOMKills = regexp.MustCompile(`(?m)^oom_kill [1-9]`)

// oomKilled reads the kernel's count, which lasts until the task is deleted.
// containerd's own word is an event, which nobody may be there to hear.
func (g cgroups) oomKilled(cgroup string) bool {
	file := filepath.Join(g.root, "memory", cgroup, "memory.oom_control")
	if g.unified {
		file = filepath.Join(g.root, cgroup, "memory.events")
	}
	counts, _ := os.ReadFile(file)
	return someOOMKills.Match(counts)
}
