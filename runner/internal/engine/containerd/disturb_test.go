//go:build linux

package containerd

import (
	"context"
	"errors"
	"strings"
	"testing"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
)

// meddling gives a handle that calls before ahead of each request to that method
// of the task service. An error from it is the answer, in containerd's place.
func (f fixture) meddling(method string, before func() error) *handle {
	h := open(f.T, endpoint(), f.dir)
	h.tasks = tasks.NewTasksClient(meddler{h.conn, method, before})
	return h
}

type meddler struct {
	grpc.ClientConnInterface
	method string
	before func() error
}

func (m meddler) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	if strings.HasSuffix(method, "/"+m.method) {
		if err := m.before(); err != nil {
			return err
		}
	}
	return m.ClientConnInterface.Invoke(ctx, method, request, reply, opts...)
}

func (f fixture) frozen(c engine.Container) bool {
	return strings.Contains(f.shell("ctr tasks list | grep "+c.ID.Name()), "PAUSED")
}

func TestPauseLosesARace(t *testing.T) {
	f := inParallel(t)
	c := f.Script(enginetest.Idle)
	name, rival := c.ID.Name(), f.Engine.(*handle)
	f.Launch(c)
	pause := func(before func() error) error { return f.meddling("Pause", before).SetPaused(f.Ctx, name, true) }
	thaw := func(before func() error) error { return f.meddling("Resume", before).SetPaused(f.Ctx, name, false) }
	refusal := func(words string) func() error {
		return func() error { return status.Error(codes.Unknown, words) }
	}

	wantError(t, pause(refusal("OCI runtime pause failed: unable to freeze")), "unable to freeze")
	f.Equal("runc sees the end before the shim", pause(refusal("OCI runtime pause failed: container not running")), nil)
	f.Equal("another pauses it first", pause(func() error { return rival.SetPaused(f.Ctx, name, true) }), nil)
	f.Equal("runc sees a paused one's end first", thaw(refusal("OCI runtime resume failed: container not paused")), nil)
	f.Equal("another thaws it first", thaw(func() error { return rival.SetPaused(f.Ctx, name, false) }), nil)
	f.Equal("it ends first", pause(func() error {
		f.Must(rival.Kill(f.Ctx, name))
		f.Wait(c)
		return nil
	}), nil)
	f.Equal("the exit code", f.Status(c).ExitCode, engine.ExitKilled)
}

func TestPausedContainersEnd(t *testing.T) {
	f := inParallel(t)
	paused := func() engine.Container {
		c := f.Script("trap 'exit 7' TERM; echo ready; " + enginetest.Idle)
		f.Launch(c)
		f.AwaitOutput(c, "ready\n")
		for _, pause := range []bool{true, false, false, true, true} {
			f.Must(f.Engine.(*handle).SetPaused(f.Ctx, c.ID.Name(), pause))
			f.Equal("frozen", f.frozen(c), pause)
		}
		f.Equal("state", f.Status(c).State, engine.Running)
		return c
	}
	stopped, killed := paused(), paused()
	paused()
	f.Must(errors.Join(f.Engine.Stop(f.Ctx, stopped.ID.Name()), f.Engine.Kill(f.Ctx, killed.ID.Name())))
	f.Equal("exit codes", []int{f.Wait(stopped).ExitCode, f.Wait(killed).ExitCode}, []int{7, engine.ExitKilled})
	f.removesAll()
}

// containerd 1 calls the state of such a task unknown, and containerd 2 fails the request.
func TestSlowShim(t *testing.T) {
	f := inParallel(t)
	c := f.Script(enginetest.Idle)
	f.Launch(c)
	f.Must(f.Engine.(*handle).SetPaused(f.Ctx, c.ID.Name(), true))
	h := f.meddling("Get", func() error { return status.Error(codes.DeadlineExceeded, "context deadline exceeded") })
	f.Engine = h
	f.Equal("state", f.Status(c).State, engine.Running)
	f.Must(h.SetPaused(f.Ctx, c.ID.Name(), false))
	f.Equal("frozen", f.frozen(c), false)
}
