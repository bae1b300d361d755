package process_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/engine/process"
)

// startCommand makes the test binary a caller of Start, which a test can kill.
const startCommand = "__start"

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == process.ShimCommand:
		os.Exit(process.RunShim(os.Args[2:]))
	case len(os.Args) > 1 && os.Args[1] == claimCommand:
		holdClaim(os.Args[2], os.Args[3])
	case len(os.Args) > 1 && os.Args[1] == startCommand:
		c := engine.Container{ID: engine.ID{Run: os.Args[3], Role: "worker", Container: "main", Attempt: 1}}
		fmt.Println("starting")
		if err := process.Open(process.Options{Dir: os.Args[2]}).Start(context.Background(), c); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		m.Run()
	}
}

// options gives the engine a directory whose name needs quoting in a shell.
func options(t *testing.T, environ ...string) process.Options {
	return process.Options{
		Dir:       filepath.Join(t.TempDir(), `it's a "$run"`),
		WorkDir:   t.TempDir(),
		ClaimsDir: filepath.Join(t.TempDir(), "claims"),
		Environ:   append(environ, "PATH="+os.Getenv("PATH")),
	}
}

func subject(opts process.Options) enginetest.Subject {
	return enginetest.Subject{Open: func(*testing.T) engine.Engine { return process.Open(opts) }, Image: "unused"}
}

func newFixture(t *testing.T, environ ...string) (*enginetest.Fixture, process.Options) {
	t.Parallel()
	opts := options(t, environ...)
	return enginetest.NewFixture(t, subject(opts)), opts
}

func TestContract(t *testing.T) {
	enginetest.Run(t, subject(options(t, "TF_CONFIG=inherited")))
}

func TestNoImagesOrNetworks(t *testing.T) {
	f, _ := newFixture(t)
	info, err := f.Engine.Info(f.Ctx)
	if err != nil || info.Isolated || len(info.Warnings) == 0 {
		t.Errorf("Info = %+v, %v", info, err)
	}
	_, err = f.Engine.CreateNetwork(f.Ctx, f.RunID, 1)
	f.Equal("CreateNetwork is unsupported", errors.Is(err, errors.ErrUnsupported), true)
	f.Equal("Pull is unsupported", errors.Is(f.Engine.Pull(f.Ctx, "image", nil, nil), errors.ErrUnsupported), true)
}

func TestCreateRefuses(t *testing.T) {
	f, opts := newFixture(t)
	missing := filepath.Join(opts.WorkDir, "missing")
	volume := func(files ...engine.File) []engine.Mount {
		return []engine.Mount{{Path: "/vol", Volume: &engine.Volume{Name: fmt.Sprint(len(files)), Files: files}}}
	}
	for want, change := range map[string]func(*engine.Container){
		"entrypoint":     func(c *engine.Container) { c.Command, c.Args = nil, []string{"true"} },
		"workingDir":     func(c *engine.Container) { c.WorkingDir = missing },
		"does not exist": func(c *engine.Container) { c.Mounts = []engine.Mount{{Path: "/data", HostPath: missing}} },
		"outside volume": func(c *engine.Container) { c.Mounts = volume(engine.File{Path: "../escape"}) },
		"safely quote":   func(c *engine.Container) { c.Mounts, c.Command[2] = volume(), "cat <<END\nread /vol\nEND" },
	} {
		c := f.Script("true")
		change(&c)
		if err := f.Engine.Create(f.Ctx, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Create = %v, want an error with %q", err, want)
		}
	}
	f.Equal("containers", len(f.List()), 0)
	_, err := os.Stat(missing)
	f.Equal("the missing directory is still missing", errors.Is(err, fs.ErrNotExist), true)
}

func TestEnvironment(t *testing.T) {
	f, _ := newFixture(t, "KEPT=base", "OWN=base", "RANK=7", "PET_NNODES=2", "WORLD_SIZE=8", "HOSTNAME=laptop", "CUDA_VISIBLE_DEVICES=0")
	const script = `echo "$KEPT $OWN ${RANK-no} ${PET_NNODES-no} $WORLD_SIZE $HOSTNAME [${CUDA_VISIBLE_DEVICES-no}] $NVIDIA_VISIBLE_DEVICES"`
	for want, gpus := range map[string][]string{"[] void": nil, "[GPU-a,GPU-b] GPU-a,GPU-b": {"GPU-a", "GPU-b"}} {
		c := f.Script(script)
		c.Env, c.GPUs = []string{"OWN=\xff", "WORLD_SIZE=2", "CUDA_VISIBLE_DEVICES=1", "NVIDIA_VISIBLE_DEVICES=all"}, gpus
		f.Equal("environment", f.Output(c), "base \xff no no 2 job-worker "+want+"\n")
	}
}

func TestProgramIsFoundAsTheContainerWould(t *testing.T) {
	f, opts := newFixture(t)
	f.Must(os.Mkdir(filepath.Join(opts.WorkDir, "tools"), 0o755))
	f.Must(os.WriteFile(filepath.Join(opts.WorkDir, "tools/train"), []byte("#!/bin/sh\necho trained\n"), 0o755))
	for command, path := range map[string]string{"train": "/nowhere:/mnt/tools", "tools/train": "", "/mnt/tools/train": ""} {
		c := f.Script("")
		c.Command, c.Env = []string{command}, []string{"PATH=" + path}
		c.Mounts = []engine.Mount{{Path: "/mnt", HostPath: opts.WorkDir}}
		f.Equal(command, f.Output(c), "trained\n")
	}
}

func TestSecretsStayPrivateAndGoWithTheProgram(t *testing.T) {
	f, opts := newFixture(t)
	const secret = "a-secret-value"
	holders := func() (modes []fs.FileMode) {
		f.Must(filepath.Walk(opts.Dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				if data, _ := os.ReadFile(path); strings.Contains(string(data), secret) {
					modes = append(modes, info.Mode())
				}
			}
			return err
		}))
		return modes
	}
	c := f.Script(enginetest.Idle)
	c.Env = []string{"TOKEN=" + secret}
	f.Launch(c)
	f.Equal("while it runs", holders(), []fs.FileMode{0o600})
	f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
	f.Wait(c)
	f.Equal("after the exit", len(holders()), 0)

	f.Must(f.Engine.RemoveRun(f.Ctx, f.RunID))
	_, err := os.Stat(opts.Dir)
	f.Equal("the directory is gone", errors.Is(err, fs.ErrNotExist), true)
}

func TestProgressBarShowsBeforeItsLineEnds(t *testing.T) {
	f, _ := newFixture(t)
	c := f.Script(`while :; do printf '\r50%%'; sleep 0.02; done`)
	f.Launch(c)
	f.AwaitOutput(c, "\r50%")
}

func TestWatchSeesAnotherHandlesContainers(t *testing.T) {
	f, opts := newFixture(t)
	var hints atomic.Int32
	go process.Open(opts).Watch(f.Ctx, f.RunID, func() { hints.Add(1) })
	c := f.Script(enginetest.Idle)
	f.Launch(c)
	f.Until("a hint of the start", func() bool { return hints.Load() == 1 })
	f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
	f.Until("a hint of the exit", func() bool { return hints.Load() == 2 })
}

func TestDial(t *testing.T) {
	f, _ := newFixture(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.Must(err)
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	c := f.Script(enginetest.Idle)
	f.Must(f.Engine.Create(f.Ctx, c))
	if _, err := f.Engine.Dial(f.Ctx, c.ID.Name(), port); err == nil {
		t.Fatal("Dial reached a container that isn't running")
	}

	f.Launch(c)
	client, err := f.Engine.Dial(f.Ctx, c.ID.Name(), port)
	f.Must(err)
	_, err = io.WriteString(client, "hello")
	f.Must(errors.Join(err, client.Close()))
	server, err := listener.Accept()
	f.Must(err)
	defer server.Close()
	got, err := io.ReadAll(server)
	f.Must(err)
	f.Equal("received", string(got), "hello")
}

func TestDamagedContainerIsListedAndRemoved(t *testing.T) {
	f, opts := newFixture(t)
	c := f.Script("true")
	f.Output(c)
	for _, file := range []string{"config", "state"} {
		f.Must(os.Truncate(filepath.Join(opts.Dir, "containers", c.ID.Name(), file), 0))
	}
	if status := f.Status(c); status.State != engine.Exited || !status.Signalled || status.ID.Index != -1 {
		t.Errorf("status = %+v, want an interrupted stray", status)
	}
	f.Must(f.Engine.RemoveRun(f.Ctx, f.RunID))
	f.Equal("containers", len(f.List()), 0)
}
