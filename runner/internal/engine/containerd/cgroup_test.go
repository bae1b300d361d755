//go:build linux

package containerd

import (
	"encoding/json"
	"os"
	"testing"
	"testing/fstest"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
)

// A machine has only one layout of cgroups, so these are stand-ins.
func TestCgroupLayouts(t *testing.T) {
	const cpu = `"cpu":{"shares":256,"quota":50000,"period":100000}`
	for name, machine := range map[string]struct {
		files     map[string]string
		limits    string
		warnings  int
		oomKilled bool
	}{
		"v2": {files: map[string]string{
			"cgroup.controllers": "cpuset cpu io memory pids\n", "system.slice/memory.swap.max": "max\n",
			"ns/c/memory.events": "low 0\nhigh 0\nmax 35\noom 1\noom_kill 1\noom_group_kill 0\n",
		}, limits: `{"memory":{"limit":33554432,"swap":33554432},` + cpu + `}`, oomKilled: true},
		"v2 without swap accounting": {files: map[string]string{
			"cgroup.controllers": "cpu memory\n",
			"ns/c/memory.events": "low 0\nhigh 0\nmax 35\noom 1\noom_kill 0\noom_group_kill 0\n",
		}, limits: `{"memory":{"limit":33554432},` + cpu + `}`, warnings: 1},
		"v2 without the controllers": {files: map[string]string{"cgroup.controllers": "cpuset pids\n"}, limits: `{}`, warnings: 2},
		"v1 without swap accounting": {files: map[string]string{
			"unified/cgroup.controllers": "", "memory/memory.limit_in_bytes": "", "cpu/cpu.cfs_quota_us": "",
			"memory/ns/c/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 10\n",
		}, limits: `{"memory":{"limit":33554432},` + cpu + `}`, warnings: 1, oomKilled: true},
	} {
		t.Run(name, func(t *testing.T) {
			f, root, files := &enginetest.Fixture{T: t}, t.TempDir(), fstest.MapFS{}
			for path, content := range machine.files {
				files[path] = &fstest.MapFile{Data: []byte(content)}
			}
			f.Must(os.CopyFS(root, files))
			g := findCgroups(root)
			var resources specs.LinuxResources
			g.limit(&resources, engine.Container{MemoryLimit: 32 << 20, CPURequestMilli: 250, CPULimitMilli: 500})
			limits, err := json.Marshal(resources)
			f.Must(err)
			f.Equal("limits", string(limits), machine.limits)
			f.Equal("warnings", len(g.warnings()), machine.warnings)
			f.Equal("an OOM kill", g.oomKilled("/ns/c"), machine.oomKilled)
		})
	}
}
