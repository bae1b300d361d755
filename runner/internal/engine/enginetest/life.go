package enginetest

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// awaitGate holds a script until the test opens the gate that is mounted at $GATE.
const awaitGate = `until [ -e "$GATE/open" ]; do sleep 0.05; done; `

func (f *Fixture) gate(c *engine.Container) (open func()) {
	dir := f.TempDir()
	c.Mounts = append(c.Mounts, engine.Mount{Path: "/gate", HostPath: dir})
	c.Env = append(c.Env, "GATE=/gate")
	return func() { f.Must(os.WriteFile(filepath.Join(dir, "open"), nil, 0o644)) }
}

func info(f *Fixture) {
	info, err := f.Engine.Info(f.Ctx)
	f.Must(err)
	if info.Version == "" || info.CPUs < 1 || info.MemoryBytes < 1<<20 {
		f.Errorf("Info = %+v", info)
	}
}

func life(f *Fixture) {
	c := f.Script(awaitGate + "exit 3")
	c.ID = engine.ID{Run: f.RunID, Role: "ps", Index: 12, Container: "side-car", Attempt: 4}
	open := f.gate(&c)
	f.Equal("containers at first", len(f.List()), 0)

	f.Must(f.Engine.Create(f.Ctx, c))
	want := engine.Status{Name: c.ID.Name(), ID: c.ID, State: engine.Created}
	f.Equal("after Create", f.Status(c), want)

	f.Must(f.Engine.Start(f.Ctx, c))
	running := f.Status(c)
	want.State, want.StartedAt = engine.Running, running.StartedAt
	f.Equal("after Start", running, want)

	open()
	exited := f.Wait(c)
	want.State, want.ExitCode, want.FinishedAt = engine.Exited, 3, exited.FinishedAt
	f.Equal("after the exit", exited, want)
	if exited.StartedAt.IsZero() || exited.FinishedAt.Before(exited.StartedAt) {
		f.Errorf("it ran from %v to %v", exited.StartedAt, exited.FinishedAt)
	}

	f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
	f.Equal("containers after Remove", len(f.List()), 0)
}

func exitCodes(f *Fixture) {
	for script, code := range map[string]int{
		"true":                        0,
		"exit 128":                    128,
		"exit 255":                    255,
		"no-such-program":             127,
		"sh -c 'kill -9 $$'; exit":    137,
		"sleep 1000 & sleep 1000 & :": 0,
	} {
		c := f.Script(script)
		f.Launch(c)
		status := f.Wait(c)
		if status.ExitCode != code || status.Signalled || status.StartError != "" {
			f.Errorf("%s: %+v, want a plain exit with %d", script, status, code)
		}
	}
}

func stepsRepeat(f *Fixture) {
	c := f.Script("echo ran; " + awaitGate)
	open := f.gate(&c)
	f.Must(f.Engine.Create(f.Ctx, c))
	f.Must(f.Engine.Stop(f.Ctx, c.ID.Name()))
	f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
	f.Launch(c)
	f.Launch(c)
	f.Equal("state", f.Status(c).State, engine.Running)

	open()
	exited := f.Wait(c)
	f.Launch(c)
	f.Must(f.Engine.Stop(f.Ctx, c.ID.Name()))
	f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
	f.Equal("Signalled", exited.Signalled, false)
	f.Equal("after repeating each step", f.List(), []engine.Status{exited})
	f.Equal("output", f.Log(c, engine.Stdout), "ran\n")

	for range 2 {
		f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
		f.Must(f.Engine.RemoveRun(f.Ctx, f.RunID))
	}
}

func racingStarts(f *Fixture) {
	c := f.Script("echo ran; " + awaitGate)
	open := f.gate(&c)
	f.Must(f.Engine.Create(f.Ctx, c))
	var starts errgroup.Group
	for range 4 {
		handle := f.open()
		starts.Go(func() error { return handle.Start(f.Ctx, c) })
	}
	f.Must(starts.Wait())
	open()
	f.Equal("output", f.Log(c, engine.Stdout), "ran\n")
}

func startError(f *Fixture) {
	for _, program := range []string{"no-such-program", "/no/such/program", "/etc"} {
		c := f.Script("")
		c.Command = []string{program}
		f.Launch(c)
		status := f.Wait(c)
		if status.ExitCode != 128 || status.StartError == "" || status.Signalled {
			f.Errorf("%s: %+v, want a StartError", program, status)
		}
		f.Must(f.Engine.Start(f.Ctx, c))
		f.Equal("after a second Start", f.Status(c), status)
		f.Equal("stdout", f.Log(c, engine.Stdout), "")
	}
}

// endBy runs a container that has set a trap, ends it, and checks its exit.
func (f *Fixture) endBy(end func(context.Context, string) error, trap string, code int) {
	c := f.Script(trap + "; echo ready; " + Idle)
	f.Launch(c)
	f.AwaitOutput(c, "ready\n")
	f.Must(end(f.Ctx, c.ID.Name()))
	if status := f.Wait(c); status.ExitCode != code || !status.Signalled {
		f.Errorf("%s: %+v, want Signalled with %d", trap, status, code)
	}
}

func stop(f *Fixture) {
	f.endBy(f.Engine.Stop, "trap 'exit 7' TERM", 7)
	// This exit looks like a success, and someone else's handle caused it.
	f.endBy(f.open().Stop, "trap 'exit 0' TERM", 0)
}

func kill(f *Fixture) {
	f.endBy(func(ctx context.Context, name string) error {
		return errors.Join(f.Engine.Stop(ctx, name), f.Engine.Kill(ctx, name))
	}, "trap '' TERM", 137)
}

func removeKills(f *Fixture) {
	dir := f.TempDir()
	// The file is back at once for as long as the writer lives.
	c := f.Script(`trap '' TERM; (while :; do : >"$1/alive"; sleep 0.01; done) & wait`, "/out")
	c.Mounts = []engine.Mount{{Path: "/out", HostPath: dir}}
	f.Launch(c)
	alive := filepath.Join(dir, "alive")
	f.Until("a sign of life", func() bool { return os.Remove(alive) == nil })

	f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
	f.Equal("containers", len(f.List()), 0)
	f.Must(os.RemoveAll(alive))
	f.Output(f.Script("sleep 0.2"))
	if _, err := os.Stat(alive); !errors.Is(err, fs.ErrNotExist) {
		f.Errorf("a process of the removed container still writes (%v)", err)
	}
}

func freshHandle(f *Fixture) {
	f.Engine = f.open()
	created, running, exited := f.Script("echo late"), f.Script("echo before; "+awaitGate+"echo after; exit 5"), f.Script("exit 4")
	open := f.gate(&running)
	f.Must(f.Engine.Create(f.Ctx, created))
	f.Launch(running)
	f.Launch(exited)
	statuses := func() []engine.Status { return []engine.Status{f.Status(created), f.Status(running), f.Wait(exited)} }
	before := statuses()
	snapshot, err := f.Engine.List(f.Ctx, f.RunID)
	f.Must(err)
	f.Must(f.Engine.Close())

	f.Engine = f.open()
	f.Equal("statuses", statuses(), before)
	again, err := f.Engine.List(f.Ctx, f.RunID)
	f.Must(err)
	f.Equal("epoch", again.Epoch, snapshot.Epoch)
	open()
	f.Equal("exit code", f.Wait(running).ExitCode, 5)
	f.Equal("log", f.Log(running, engine.Stdout), "before\nafter\n")
	f.Must(f.Engine.Start(f.Ctx, created))
	f.Equal("log", f.Log(created, engine.Stdout), "late\n")
}

func runsAreApart(f *Fixture) {
	other := NewFixture(f.T, f.subject)
	mounts := []engine.Mount{{Path: "/vol", Volume: &engine.Volume{Name: "shared", Mode: 0o777}}}
	theirs := other.Script(`: >"$1/theirs"; echo ready; `+Idle, "/vol")
	theirs.Mounts = mounts
	other.Launch(theirs)
	other.AwaitOutput(theirs, "ready\n")

	f.Equal("containers", len(f.List()), 0)
	ours := f.Script(`ls "$1"`, "/vol")
	ours.Mounts = mounts
	f.Equal("a volume of the same name", f.Output(ours), "")

	f.Must(f.Engine.RemoveRun(f.Ctx, f.RunID))
	f.Equal("the other run's state", other.Status(theirs).State, engine.Running)
	reader := other.Script(`ls "$1"`, "/vol")
	reader.Mounts = mounts
	f.Equal("the other run's volume", other.Output(reader), "theirs\n")
}

func watch(f *Fixture) {
	ctx, cancel := context.WithCancel(f.Ctx)
	defer cancel()
	hints, ended := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(ended)
		f.Engine.Watch(ctx, f.RunID, func() {
			select {
			case hints <- struct{}{}:
			default:
			}
		})
	}()
	// A first hint shows that the watch is in place.
	f.Until("a first hint", func() bool {
		f.Output(f.Script("true"))
		return len(hints) > 0
	})

	c := f.Script(awaitGate)
	open := f.gate(&c)
	f.Launch(c)
	// Only a hint that comes after those of the start can be the exit's.
	f.Until("the hints to cease", func() bool {
		select {
		case <-hints:
			return false
		case <-time.After(300 * time.Millisecond):
			return true
		}
	})
	open()
	f.Until("a hint of the exit", func() bool { return len(hints) > 0 })
	f.Wait(c)

	cancel()
	select {
	case <-ended:
	case <-f.Ctx.Done():
		f.Error("Watch outlived its context")
	}
}

func removeRun(f *Fixture) {
	mounts := []engine.Mount{{Path: "/vol", Volume: &engine.Volume{Name: "data", Mode: 0o777}}}
	created, running := f.Script("true"), f.Script("trap '' TERM; "+Idle)
	exited := f.Script(`mkdir -p "$1/a/b" && : >"$1/a/b/c" && chmod 0 "$1/a/b" && chmod 500 "$1/a"`, "/vol")
	running.Mounts, exited.Mounts = mounts, mounts
	f.Must(f.Engine.Create(f.Ctx, created))
	f.Launch(running)
	f.Output(exited)

	f.Must(f.open().RemoveRun(f.Ctx, f.RunID))
	f.Equal("containers", len(f.List()), 0)
	exited.Command = []string{"ls", "-A"}
	f.Equal("a new container and volume with the old names", f.Output(exited), "")
}

func absent(f *Fixture) {
	name := f.Script("").ID.Name()
	f.Must(f.Engine.Stop(f.Ctx, name))
	f.Must(f.Engine.Kill(f.Ctx, name))
	f.Must(f.Engine.Remove(f.Ctx, name))
	f.Must(f.Engine.RemoveVolume(f.Ctx, f.RunID, "none"))

	_, execErr := f.Engine.Exec(f.Ctx, name, engine.Command{Args: []string{"true"}})
	_, archiveErr := f.Engine.Archive(f.Ctx, name, "/etc")
	logsErr := f.Engine.Logs(f.Ctx, name, Stdout(func([]byte) error { return nil }))
	for method, err := range map[string]error{"Exec": execErr, "Archive": archiveErr, "Logs": logsErr} {
		if !errors.Is(err, engine.ErrNotFound) {
			f.Errorf("%s = %v, want ErrNotFound", method, err)
		}
	}
}
