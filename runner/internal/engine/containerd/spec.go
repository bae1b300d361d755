//go:build linux

package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/pkg/oci"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const (
	defaultPath    = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	defaultShmSize = 64 << 20
	// maxOpenFiles is Docker's usual limit. containerd's own is 1,024, which data loaders pass.
	maxOpenFiles = 1 << 20
)

// translate describes a container for runc.
func (h *handle) translate(ctx context.Context, c container, want engine.Container, image ocispec.ImageConfig, known accounts) (*specs.Spec, error) {
	spec, err := oci.GenerateSpec(ctx, nil, &c.Container)
	if err != nil {
		return nil, err
	}
	if err := setProgram(spec.Process, want, image); err != nil {
		return nil, err
	}
	if spec.Process.User, err = known.user(image.User, want.Security); err != nil {
		return nil, err
	}
	spec.Linux.CgroupsPath = c.cgroup(ctx)
	controllers().limit(spec.Linux.Resources, want)
	if err := joinPod(spec, want); err != nil {
		return nil, err
	}
	h.addMounts(spec, c, want)
	if err := secure(ctx, spec, want.Security); err != nil {
		return nil, err
	}
	return spec, grantGPUs(spec, want.GPUs)
}

func setProgram(process *specs.Process, want engine.Container, image ocispec.ImageConfig) error {
	switch {
	case len(want.Command) > 0:
		process.Args = slices.Concat(want.Command, want.Args)
	case len(want.Args) > 0:
		process.Args = slices.Concat(image.Entrypoint, want.Args)
	default:
		process.Args = slices.Concat(image.Entrypoint, image.Cmd)
	}
	if len(process.Args) == 0 {
		return errors.New("neither the container nor its image has a command; set command in the manifest")
	}
	process.Cwd = path.Join("/", cmp.Or(want.WorkingDir, image.WorkingDir))
	// It would inherit containerd's, -999 under systemd, and the kernel would kill all else before it.
	process.OOMScoreAdj = new(0)

	process.Env = withEnv([]string{defaultPath, "HOSTNAME=" + want.Pod.Hostname}, slices.Concat(image.Env, want.Env)...)
	setTerminal(process, want.TTY)

	var own unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NOFILE, &own)
	files := min(own.Max, maxOpenFiles)
	process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: files, Hard: files}}
	return err
}

// setTerminal names a kind of terminal too, unless the environment does.
func setTerminal(process *specs.Process, terminal bool) {
	if process.Terminal = terminal; terminal {
		process.Env = withEnv([]string{"TERM=xterm"}, process.Env...)
	}
}

// withEnv sets variables, each in the place that it first had.
func withEnv(env []string, entries ...string) (result []string) {
	places := map[string]int{}
	for _, entry := range slices.Concat(env, entries) {
		name, _, valid := strings.Cut(entry, "=")
		if i, known := places[name]; known && valid {
			result[i] = entry
		} else if valid {
			places[name], result = len(result), append(result, entry)
		}
	}
	return result
}

// isMember says that a container lives in a holder's namespaces.
func isMember(c engine.Container) bool { return c.Pod.Holder != "" && c.ID.Container != engine.Holder }

func holderSlot(c engine.Container) slot { return slotOf(c.ID.Run, containerSlots, c.Pod.Holder) }

func shmOptions(pod engine.Pod) []string {
	return []string{"mode=1777", fmt.Sprintf("size=%d", cmp.Or(pod.ShmSize, defaultShmSize))}
}

// joinPod sets the namespaces. What they name is pinned by the time the container starts.
func joinPod(spec *specs.Spec, want engine.Container) error {
	pod := want.Pod
	namespaces := []specs.LinuxNamespace{{Type: specs.MountNamespace}, {Type: specs.UTSNamespace}}
	if controllers().unified && !want.Security.Privileged {
		namespaces = append(namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	}
	if !pod.HostPID {
		namespaces = append(namespaces, specs.LinuxNamespace{Type: specs.PIDNamespace})
	}

	shm := specs.Mount{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: append(shmOptions(pod), "nosuid", "noexec", "nodev")}
	switch {
	case pod.HostIPC:
		shm = bindMount("/dev/shm", "/dev/shm", false)
	case isMember(want):
		namespaces = append(namespaces, specs.LinuxNamespace{Type: specs.IPCNamespace, Path: holderSlot(want).pin(ipcPin)})
		shm = bindMount(holderSlot(want).pin(shmPin), "/dev/shm", false)
	default:
		namespaces = append(namespaces, specs.LinuxNamespace{Type: specs.IPCNamespace})
	}
	setMount(spec, shm)

	spec.Linux.Sysctl = map[string]string{}
	if pod.Subnet.IsValid() {
		namespaces = append(namespaces, specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: podSlot(want).pin(netPin)})
		spec.Linux.Sysctl["net.ipv4.ip_unprivileged_port_start"] = "0"
	} else if i := slices.IndexFunc(pod.Publish, func(p engine.PublishedPort) bool { return p.Local != p.Port }); i >= 0 {
		return fmt.Errorf("port %d can't be published as %d on the host's network; connect to port %[1]d itself", pod.Publish[i].Port, pod.Publish[i].Local)
	}
	maps.Copy(spec.Linux.Sysctl, pod.Sysctls)
	spec.Hostname, spec.Linux.Namespaces = pod.Hostname, namespaces
	return nil
}

func (h *handle) addMounts(spec *specs.Spec, c container, want engine.Container) {
	// containerd's default would hide the image's /run.
	spec.Mounts = slices.DeleteFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == "/run" })
	// Runtimes size their pools and heaps by the limits that they read here.
	setMount(spec, specs.Mount{Destination: cgroupRoot, Type: "cgroup", Source: "cgroup", Options: []string{"nosuid", "noexec", "nodev", "ro"}})
	for _, name := range []string{"hostname", "hosts", "resolv.conf"} {
		setMount(spec, bindMount(filepath.Join(c.dir, name), "/etc/"+name, want.Security.ReadOnlyRoot))
	}
	if want.MessagePath != "" {
		setMount(spec, bindMount(filepath.Join(c.dir, messageFile), want.MessagePath, false))
	}
	for i, m := range want.Mounts {
		source := h.source(want.ID.Run, m)
		if m.SubPath != "" {
			source = c.subPathPin(i)
		}
		setMount(spec, bindMount(source, m.Path, m.ReadOnly))
	}
	// A mount must follow the one that it lies in.
	slices.SortStableFunc(spec.Mounts, func(a, b specs.Mount) int {
		return cmp.Compare(strings.Count(a.Destination, "/"), strings.Count(b.Destination, "/"))
	})
}

// setMount adds a mount, in place of any at the same path.
func setMount(spec *specs.Spec, m specs.Mount) {
	spec.Mounts = append(slices.DeleteFunc(spec.Mounts, func(old specs.Mount) bool { return old.Destination == m.Destination }), m)
}

func bindMount(source, destination string, readOnly bool) specs.Mount {
	access := "rw"
	if readOnly {
		access = "ro"
	}
	return specs.Mount{Destination: path.Join("/", destination), Type: "bind", Source: source, Options: []string{"rbind", "rprivate", access}}
}
