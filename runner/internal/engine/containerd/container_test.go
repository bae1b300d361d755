//go:build linux

package containerd

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
)

func TestImageSettings(t *testing.T) {
	f := inParallel(t)
	image := f.importImage("settings:1", ocispec.ImageConfig{
		Entrypoint: []string{"echo", "entry"}, Cmd: []string{"cmd"}, Env: []string{"A=image", "B=image"},
		WorkingDir: "/work", User: "trainer", StopSignal: "SIGUSR1",
	}, map[string]string{"run/kept": "kept\n"})
	unknown := f.Script("true")
	unknown.Image = image
	wantError(t, f.Engine.Create(f.Ctx, unknown), "trainer", "runAsUser")
	output := func(command, args []string) string {
		c := f.Script("")
		c.Image, c.Command, c.Args, c.Env, c.Security.User = image, command, args, []string{"B=own"}, new(int64(7))
		return f.Output(c)
	}
	f.Equal("neither", output(nil, nil), "entry cmd\n")
	f.Equal("args", output(nil, []string{"args"}), "entry args\n")
	f.Equal("command", output([]string{"sh", "-c", "echo $# $A $B $PWD; cat /run/kept"}, nil), "0 image own /work\nkept\n")
	for want, env := range map[string][]string{"xterm": nil, "vt100": {"TERM=vt100"}} {
		c := f.Script("printf $TERM")
		c.TTY, c.Env = true, env
		f.Equal("the terminal", f.Output(c), want)
	}

	c := f.Script("trap 'exit 10' USR1; echo ready; " + enginetest.Idle)
	c.Image, c.Security.User = image, new(int64(0))
	f.Launch(c)
	f.AwaitOutput(c, "ready\n")
	f.Must(f.Engine.Stop(f.Ctx, c.ID.Name()))
	f.Equal("the exit code", f.Wait(c).ExitCode, 10)
}

func TestUsersAndGroups(t *testing.T) {
	f := inParallel(t)
	// With so many layers, their full paths don't fit a mount's options.
	layers := []map[string]string{{"etc/passwd": "trainer:x:1000:100::/home/trainer:/bin/sh\n", "etc/group": "users:x:100:\nvideo:x:44:trainer\n"}}
	for i := range 45 {
		layers = append(layers, map[string]string{"layer": fmt.Sprint(i)})
	}
	image := f.importImage("users:1", ocispec.ImageConfig{User: "trainer"}, layers...)
	for want, security := range map[string]engine.Security{
		"1000 100 44 /home/trainer": {},
		"1000 5 9 44 /home/trainer": {Group: new(int64(5)), Groups: []int64{9}},
		"4242 0 /":                  {User: new(int64(4242))},
	} {
		c := f.Script("echo $(id -u) $(id -G) $HOME")
		c.Image, c.Security = image, security
		f.Equal("user, groups and home", f.Output(c), want+"\n")
	}
}

func TestRights(t *testing.T) {
	f := inParallel(t)
	const script = `echo $(awk '/^(CapEff|NoNewPrivs|Seccomp):/ {print $2}' /proc/self/status) $(touch /new 2>/dev/null && echo rw || echo ro)`
	for want, security := range map[string]engine.Security{
		"00000000a80425fb 0 0 rw": {},
		"00000000a80445fb 0 2 rw": {CapAdd: []string{"ipc_lock"}, CapDrop: []string{"CAP_NET_RAW"}, SeccompByDefault: true},
		"0000000000000001 1 0 ro": {CapAdd: []string{"CHOWN"}, CapDrop: []string{"ALL"}, NoNewPrivileges: true, ReadOnlyRoot: true},
	} {
		c := f.Script(script)
		c.Security = security
		f.Equal("rights", f.Output(c), want+"\n")
	}
	c := f.Script("mount -t tmpfs tmpfs /home && echo mounted")
	c.Security.Privileged = true
	f.Equal("privileged", f.Output(c), "mounted\n")
	f.Equal("open files", f.Output(f.Script("[ $(ulimit -n) -gt 1024 ] && echo many")), "many\n")
	c = f.Script("true")
	c.Security.CapAdd = []string{"SYS_ADMN"}
	wantError(t, f.Engine.Create(f.Ctx, c), "SYS_ADMN")
}

func TestLimitsAndOOM(t *testing.T) {
	f := inParallel(t)
	c := f.Script(`cd /sys/fs/cgroup; cat memory.max cpu.max 2>/dev/null || { cat memory/memory.limit_in_bytes; echo $(cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us); }`)
	c.MemoryLimit, c.CPULimitMilli = 32<<20, 500
	if limits := f.Output(c); limits != "33554432\n50000 100000\n" {
		t.Fatalf("the limits are %q, so the programs below could fill the machine's memory", limits)
	}
	f.Equal("the OOM score", f.Output(f.Script("cat /proc/self/oom_score_adj")), "0\n")

	for script, want := range map[string]string{"exec tail /dev/zero": "137 true", "tail /dev/zero; true": "0 true", "sh -c 'kill -9 $$'; exit": "137 false"} {
		c := f.Script(script)
		c.MemoryLimit = 32 << 20
		f.Launch(c)
		// Nobody watches or lists until it is over.
		f.Until("the exit", func() bool { return strings.Contains(f.shell("ctr tasks list | grep "+c.ID.Name()), "STOPPED") })
		status := f.Wait(c)
		f.Equal(script, fmt.Sprint(status.ExitCode, status.OOMKilled), want)
	}
}

func TestVolumeOwnersAndMemory(t *testing.T) {
	f := inParallel(t)
	c := f.Script(`cd /secret; stat -c '%a %g' . deep deep/key; cat deep/key; stat -f -c %T .; head -c 2000000 /dev/zero >big || echo full; touch /ro/x || echo read-only; touch /part/x`)
	c.Security = engine.Security{User: new(int64(1000)), Groups: []int64{2000}}
	disk := &engine.Volume{Name: "disk", Mode: 0o777}
	c.Mounts = []engine.Mount{
		{Path: "/ro", ReadOnly: true, Volume: disk},
		{Path: "/part", SubPath: "made", Volume: disk},
		{Path: "/secret", Volume: &engine.Volume{
			Name: "memory", Memory: true, Size: 1 << 20, Mode: 0o777 | fs.ModeSetgid, Group: 2000,
			Files: []engine.File{{Path: "deep/key", Mode: 0o440, Data: []byte("hidden\n")}},
		}},
	}
	f.Equal("output", f.Output(c), "2777 2000\n2755 2000\n440 2000\nhidden\ntmpfs\nfull\nread-only\n")
	f.Equal("files on disk with the secret", f.shell("grep -rlx hidden "+f.dir+" || true"), "")
}

func TestRemovalSparesHostFiles(t *testing.T) {
	f := inParallel(t)
	dir := t.TempDir()
	c := f.Script("echo kept >/part/file")
	c.Mounts = []engine.Mount{{Path: "/part", HostPath: dir, SubPath: "sub"}}
	f.Output(c)
	f.removesAll()
	f.Equal("the file", f.shell("cat "+dir+"/sub/file"), "kept")
}

// unpack maps each file of an archive to its content.
func (f fixture) unpack(c engine.Container, path string) map[string]string {
	f.Helper()
	stream, err := f.Engine.Archive(f.Ctx, c.ID.Name(), path)
	f.Must(err)
	defer stream.Close()
	files := map[string]string{}
	for reader := tar.NewReader(stream); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		f.Must(err)
		data, err := io.ReadAll(reader)
		if f.Must(err); header.Typeflag == tar.TypeReg {
			files[header.Name] = string(data)
		}
	}
}

func TestArchiveSeesWhatTheContainerSees(t *testing.T) {
	f := inParallel(t)
	c := f.Script(`echo root >/out/a; echo volume >/out/vol/b; echo shm >/dev/shm/c; ln -s /etc /link; rm /etc/group; echo ready; ` + enginetest.Idle)
	c.Mounts = []engine.Mount{
		{Path: "/out/vol", Volume: &engine.Volume{Name: "disk", Mode: 0o777}},
		{Path: "/dev/shm", Volume: &engine.Volume{Name: "shm", Memory: true, Mode: 0o777}},
	}
	f.Launch(c)
	f.AwaitOutput(c, "ready\n")
	for range 2 {
		f.Equal("a directory with a mount", f.unpack(c, "/out"), map[string]string{"out/a": "root\n", "out/vol/b": "volume\n"})
		f.Equal("a mount in /dev", f.unpack(c, "/dev/shm"), map[string]string{"shm/c": "shm\n"})
		f.Equal("through an absolute link", f.unpack(c, "/link/hostname"), map[string]string{"hostname": "job-worker\n"})
		if _, err := f.Engine.Archive(f.Ctx, c.ID.Name(), "/link/group"); !errors.Is(err, engine.ErrNotFound) {
			t.Errorf("Archive of a deleted file = %v", err)
		}
		f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
		f.Wait(c)
	}
}

func TestGPUs(t *testing.T) {
	f := inParallel(t)
	script := func(gpus ...string) engine.Container {
		c := f.Script(`echo $NVIDIA_VISIBLE_DEVICES $DRIVER $(ls /dev | grep nvidia)`)
		c.Env, c.GPUs = []string{"NVIDIA_VISIBLE_DEVICES=all"}, gpus
		return c
	}
	// The host's /run is its own.
	f.Must(os.MkdirAll("/var/run/cdi", 0o755))
	f.Must(os.WriteFile("/var/run/cdi/stand-in.yaml", []byte(`cdiVersion: 0.5.0
kind: nvidia.com/gpu
containerEdits: {env: [DRIVER=stand-in]}
devices:
- {name: GPU-aaaa, containerEdits: {deviceNodes: [{path: /dev/nvidia0, hostPath: /dev/null}]}}
- {name: GPU-bbbb, containerEdits: {deviceNodes: [{path: /dev/nvidia1, hostPath: /dev/null}]}}
`), 0o644))
	f.Equal("none", f.Output(script()), "void\n")
	f.Equal("one", f.Output(script("GPU-bbbb")), "void stand-in nvidia1\n")
	f.Equal("two", f.Output(script("GPU-aaaa", "GPU-bbbb")), "void stand-in nvidia0 nvidia1\n")
	wantError(t, f.Engine.Create(f.Ctx, script("GPU-aaaa", "GPU-cccc")), "nvidia.com/gpu=GPU-cccc", "nvidia-ctk cdi generate")
	checker := f.Engine.(engine.GPUChecker)
	f.Must(checker.CheckGPUs(f.Ctx, []string{"GPU-aaaa", "GPU-bbbb"}, nil))
	wantError(t, checker.CheckGPUs(f.Ctx, []string{"GPU-aaaa", "GPU-cccc"}, nil), "nvidia-ctk cdi generate")
}
