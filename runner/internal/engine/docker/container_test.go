package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"
	"github.com/google/go-cmp/cmp"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// derive makes an image of busybox with the command "cmd", and the settings of those flags.
func (f fixture) derive(flags ...string) string {
	f.Helper()
	id := f.docker(slices.Concat([]string{"create"}, flags, []string{testhost.Busybox, "cmd"})...)
	defer f.docker("rm", "--volumes", id)
	return f.docker("commit", id)
}

func TestImageSettings(t *testing.T) {
	f := onShared(t)
	image := f.derive("--entrypoint=echo", "--user=nobody", "--stop-signal=SIGUSR1", "--volume=/anonymous", "--health-cmd=false")
	for _, tc := range []struct {
		command, args []string
		want          string
	}{
		{nil, nil, "cmd\n"},
		{nil, []string{"args"}, "args\n"},
		{[]string{"echo", "command"}, nil, "command\n"},
		{[]string{"echo", "command"}, []string{"args"}, "command args\n"},
	} {
		c := f.Script("")
		c.Image, c.Command, c.Args = image, tc.command, tc.args
		f.Equal("output", f.Output(c), tc.want)
	}

	c := f.Script(`trap 'exit 7' USR1; echo "$$ $(id -u):$(id -g)"; while :; do sleep 0.1; done`)
	c.Image, c.Security.Group = image, new(int64(50))
	f.Launch(c)
	f.AwaitOutput(c, "\n")
	f.Equal("health", f.inspect(c, "{{json .State.Health}}"), "null")
	f.Must(f.Engine.Stop(f.Ctx, c.ID.Name()))
	status := f.Wait(c)
	f.Equal("exit", []any{status.ExitCode, status.Signalled}, []any{7, true})
	f.Equal("pid and user", f.Log(c, engine.Stdout), "1 65534:50\n")

	anonymous := f.inspect(c, "{{(index .Mounts 0).Name}}")
	f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
	f.Equal("the image's volume", f.docker("volume", "ls", "-q", "--filter=name="+anonymous), "")
}

func TestSecurity(t *testing.T) {
	f := onShared(t)
	const script = `id -u; id -G; grep -E '^(Seccomp|NoNewPrivs|CapBnd):' /proc/self/status | tr -d '\t'; touch /tmp/x 2>/dev/null || echo read-only`
	c := f.Script(script)
	c.Security = engine.Security{
		User: new(int64(1000)), Group: new(int64(2000)), Groups: []int64{3000}, ReadOnlyRoot: true,
		NoNewPrivileges: true, CapDrop: []string{"ALL"}, CapAdd: []string{"CHOWN"}, SeccompByDefault: true,
	}
	c.MessagePath = "/dev/termination-log"
	f.Equal("restricted", f.Output(c), "1000\n2000 3000\nCapBnd:0000000000000001\nNoNewPrivs:1\nSeccomp:2\nread-only\n")
	f.Equal("default", f.inspectAfterCreate(f.Script(script), "{{.HostConfig.SecurityOpt}}"), "[seccomp=unconfined]")
}

func (f fixture) inspectAfterCreate(c engine.Container, format string) string {
	f.Helper()
	f.Must(f.Engine.Create(f.Ctx, c))
	return f.inspect(c, format)
}

func TestLimits(t *testing.T) {
	f := onShared(t)
	info, err := f.Engine.Info(f.Ctx)
	f.Must(err)
	// The shell lingers, since a busy Docker misses the OOM kill of a container that is gone at once.
	c := f.Script("tail /dev/zero; code=$?; sleep 3; exit $code")
	c.CPURequestMilli, c.CPULimitMilli, c.MemoryLimit = 500, 1e6, 32<<20
	f.Launch(c)
	status := f.Wait(c)
	f.Equal("exit", []any{status.ExitCode, status.OOMKilled, status.Signalled}, []any{137, true, false})
	f.Equal("CPU", f.inspect(c, "{{.HostConfig.CpuShares}} {{.HostConfig.NanoCpus}}"), fmt.Sprint(512, info.CPUs*1e9))

	tiny := f.Script("true")
	tiny.CPULimitMilli, tiny.MemoryLimit = 1, 1<<20
	f.Equal("limits below Docker's least", f.inspectAfterCreate(tiny, "{{.HostConfig.NanoCpus}} {{.HostConfig.Memory}}"), "10000000 6291456")
}

func TestLimitsThatTheDaemonLacks(t *testing.T) {
	info := &system.Info{NCPU: 4}
	if got := resources(engine.Container{CPULimitMilli: 500}, info); got.NanoCPUs != 0 {
		t.Errorf("asked for a CPU limit that Docker would refuse: %d", got.NanoCPUs)
	}
	if got := strings.Join(droppedLimits(info), "\n"); !strings.Contains(got, "memory limits") || !strings.Contains(got, "CPU limits") {
		t.Errorf("warnings: %s", got)
	}
}

func TestGPUs(t *testing.T) {
	f := onShared(t)
	image := f.derive("--env=NVIDIA_VISIBLE_DEVICES=all")
	for want, gpus := range map[string][]string{"void": nil, "GPU-a,GPU-b": {"GPU-a", "GPU-b"}} {
		for _, env := range [][]string{nil, {"NVIDIA_VISIBLE_DEVICES=all"}} {
			c := f.Script(`tr '\0' '\n' </proc/1/environ | grep -E 'NVIDIA|CUDA' | sort -u`)
			c.Image, c.Env, c.GPUs = image, env, gpus
			f.Equal("env", f.Output(c), "NVIDIA_VISIBLE_DEVICES="+want+"\n")
			f.Equal("request", f.inspect(c, `{{range .HostConfig.DeviceRequests}}{{join .DeviceIDs ","}}{{end}}`), strings.Join(gpus, ","))
		}
	}
}

func TestGPUsByCDI(t *testing.T) {
	info := &system.Info{DiscoveredDevices: []system.DeviceInfo{{Source: "cdi", ID: "nvidia.com/gpu=GPU-a"}}}
	var r request
	if err := new(Engine).grantGPUs(t.Context(), &r, []string{"GPU-a"}, info); err != nil {
		t.Fatal(err)
	}
	want := []any{[]container.DeviceRequest{{Driver: "cdi", DeviceIDs: []string{"nvidia.com/gpu=GPU-a"}}}, []string{"NVIDIA_VISIBLE_DEVICES=void"}}
	if diff := cmp.Diff(want, []any{r.host.DeviceRequests, r.Env}); diff != "" {
		t.Error(diff)
	}
	if _, listed := cdiDevices([]string{"GPU-a", "GPU-b"}, info); listed {
		t.Error("chose CDI for a card that it doesn't list")
	}
}

func TestWhoseFaultAFailedStartIs(t *testing.T) {
	f := onShared(t)
	for _, program := range []string{"/etc/passwd", "/tmp", `/no "such" file`} {
		c := f.Script("")
		c.Command = []string{program}
		f.Must(f.Engine.Create(f.Ctx, c))
		f.Equal("state", f.Status(c).State, engine.Created)
		f.Must(f.Engine.Start(f.Ctx, c))
		if status := f.Status(c); status.ExitCode != 128 || !strings.HasPrefix(status.StartError, "exec: ") {
			t.Errorf("%s gave %+v", program, status)
		}
	}

	file := filepath.Join(t.TempDir(), "file")
	f.Must(os.WriteFile(file, nil, 0o644))
	c := f.Script("true")
	c.Mounts = []engine.Mount{{Path: "/tmp", HostPath: file}}
	f.Must(f.Engine.Create(f.Ctx, c))
	wantError(t, f.Engine.Start(f.Ctx, c), "only over a file")
	f.Equal("status", f.Status(c), engine.Status{Name: c.ID.Name(), ID: c.ID})

	c = f.Script("true")
	c.Image = "sha256:" + strings.Repeat("0", 64)
	if err := f.Engine.Create(f.Ctx, c); !errors.Is(err, engine.ErrNotFound) {
		t.Errorf("Create with an absent image = %v", err)
	}
}

func TestOutsideSignals(t *testing.T) {
	f := onShared(t)
	const script = `trap 'exit 0' TERM USR1; echo ready; while :; do sleep 0.1; done`
	stopped, nudged := f.Script(script), f.Script(script)
	for _, c := range []engine.Container{stopped, nudged} {
		f.Launch(c)
		f.AwaitOutput(c, "ready\n")
	}
	f.docker("stop", stopped.ID.Name())
	f.docker("kill", "--signal=USR1", nudged.ID.Name())
	f.reopen()
	for c, want := range map[*engine.Container]bool{&stopped: true, &nudged: false} {
		status := f.Wait(*c)
		f.Equal(c.ID.Name(), []any{status.ExitCode, status.Signalled}, []any{0, want})
	}
}

func TestMessageWithNoCommonFiles(t *testing.T) {
	t.Parallel()
	host := testhost.Shared(t)
	dir, err := os.MkdirTemp("/run", "tfrun-test-") // the host has a /run of its own
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	f := fixture{enginetest.NewFixture(t, subject(Endpoint{Host: host.DockerHost()}, dir)), host}
	c := f.Script(`{ seq 2000; printf end; } >/dev/termination-log`)
	c.MessagePath, c.Security.User = "/dev/termination-log", new(int64(1000))
	f.Output(c)
	f.reopen()
	if message := f.Status(c).Message; len(message) != engine.MaxMessage || !strings.HasSuffix(message, "2000\nend") {
		t.Errorf("got %d bytes: %.40q", len(message), message)
	}
	f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
	f.Equal("left", f.leftovers(), "")
}

func TestMessageInsideAMount(t *testing.T) {
	f := onShared(t)
	c := f.Script(`ls /out; printf done >/out/message`)
	c.MessagePath, c.Mounts = "/out/message", []engine.Mount{{Path: "/out", HostPath: t.TempDir()}}
	f.Equal("files at the start", f.Output(c), "")
	f.Equal("message", f.Status(c).Message, "done")
}

func TestExecEndsWithItsContext(t *testing.T) {
	f := onShared(t)
	c := f.Script(enginetest.Idle)
	f.Launch(c)
	ctx, cancel := context.WithCancel(f.Ctx)
	output, w := io.Pipe()
	go func() {
		_, _ = output.Read(make([]byte, 64))
		cancel()
	}()
	_, err := f.Engine.Exec(ctx, c.ID.Name(), engine.Command{Args: []string{"sh", "-c", "echo; sleep 600"}, Stdout: w})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Exec = %v", err)
	}
}

// countLines checks that a stream is 1, 2, 3 ... and returns how far it goes.
func (f fixture) countLines(c engine.Container) (n int) {
	f.Helper()
	f.Must(f.Engine.Logs(f.Ctx, c.ID.Name(), enginetest.Stdout(func(frame []byte) error {
		if n++; string(frame) != fmt.Sprintln(n) {
			return fmt.Errorf("line %d is %q", n, frame)
		}
		return nil
	})))
	return n
}

func TestAContainerThatEndsMeanwhileIsNoError(t *testing.T) {
	for text, ignored := range map[string]bool{
		"Cannot pause container 25: OCI runtime pause failed: container not running: unknown": true,
		"Cannot kill container 25: process already finished":                                  true,
		"Cannot pause container 25: OCI runtime pause failed: unable to freeze":               false,
	} {
		if err := ignoreEnded(errors.New(text)); (err == nil) != ignored {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
