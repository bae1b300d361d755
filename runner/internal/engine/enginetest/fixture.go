package enginetest

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// patience only turns a hang into a failure.
const patience = 2 * time.Minute

// Idle is a script that runs until it is killed.
const Idle = "while :; do sleep 1; done"

// Fixture is one run on an engine, for the contract and for an engine's own
// tests. Its methods fail the test on any error.
type Fixture struct {
	*testing.T
	Ctx    context.Context
	Engine engine.Engine
	RunID  string

	subject Subject
	image   string
	made    int
}

// NewFixture opens the engine, and removes the run when the test ends.
func NewFixture(t *testing.T, subject Subject) *Fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	f := &Fixture{T: t, Ctx: ctx, RunID: "1" + strings.ToLower(rand.Text()[:9]), subject: subject}
	opened := f.open()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := opened.RemoveRun(ctx, f.RunID); err != nil {
			t.Errorf("RemoveRun: %v", err)
		}
	})
	image, err := opened.Image(ctx, subject.Image)
	f.Must(err)
	f.Engine, f.image = opened, image.ID
	return f
}

func (f *Fixture) open() engine.Engine {
	opened := f.subject.Open(f.T)
	f.Cleanup(func() { _ = opened.Close() })
	return opened
}

// Must stops the test at an error.
func (f *Fixture) Must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// Equal reports a difference, and carries on.
func (f *Fixture) Equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Until waits for a condition.
func (f *Fixture) Until(what string, condition func() bool) {
	f.Helper()
	for !condition() {
		select {
		case <-f.Ctx.Done():
			f.Fatalf("gave up waiting for %s", what)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Script describes a new container that runs a shell script with those arguments.
func (f *Fixture) Script(script string, args ...string) engine.Container {
	f.made++
	return engine.Container{
		ID:      engine.ID{Run: f.RunID, Role: "worker", Index: f.made - 1, Container: "main", Attempt: 1},
		Pod:     engine.Pod{Hostname: "job-worker"},
		Image:   f.image,
		Command: []string{"sh", "-c", script, "sh"},
		Args:    args,
	}
}

// Launch creates and starts a container.
func (f *Fixture) Launch(c engine.Container) {
	f.Helper()
	f.Must(f.Engine.Create(f.Ctx, c))
	f.Must(f.Engine.Start(f.Ctx, c))
}

// List gives the run's containers.
func (f *Fixture) List() []engine.Status {
	f.Helper()
	snapshot, err := f.Engine.List(f.Ctx, f.RunID)
	f.Must(err)
	return snapshot.Containers
}

// Status gives the status of a container that must exist.
func (f *Fixture) Status(c engine.Container) engine.Status {
	f.Helper()
	all := f.List()
	i := slices.IndexFunc(all, func(s engine.Status) bool { return s.Name == c.ID.Name() })
	if i < 0 {
		f.Fatalf("%s is not among %+v", c.ID.Name(), all)
	}
	return all[i]
}

// Wait gives a container's status once it has exited.
func (f *Fixture) Wait(c engine.Container) (status engine.Status) {
	f.Helper()
	f.Until("the exit of "+c.ID.Name(), func() bool {
		status = f.Status(c)
		return status.State == engine.Exited
	})
	return status
}

// Output launches a container that must succeed, and gives its stdout.
func (f *Fixture) Output(c engine.Container) string {
	f.Helper()
	f.Launch(c)
	if status := f.Wait(c); status.ExitCode != 0 {
		f.Fatalf("%+v, with stderr %q", status, f.Log(c, engine.Stderr))
	}
	return f.Log(c, engine.Stdout)
}

// Log gives the whole of a stream, once the container has exited.
func (f *Fixture) Log(c engine.Container, stream engine.Stream) string {
	f.Helper()
	var text strings.Builder
	for _, frame := range f.frames(c, stream, time.Time{}) {
		text.WriteString(frame.Text)
	}
	return text.String()
}

// OnNetwork puts containers on the run's network, each as a pod of its own.
func (f *Fixture) OnNetwork(containers ...*engine.Container) {
	f.Helper()
	subnet, err := f.Engine.CreateNetwork(f.Ctx, f.RunID, len(containers))
	f.Must(err)
	for i, c := range containers {
		c.Pod.Subnet, c.Pod.Address = subnet, engine.Address(subnet, i)
	}
}

// WithHolder makes the containers one pod, the first one's, and returns its holder.
func WithHolder(members ...*engine.Container) engine.Container {
	holder := engine.Container{ID: members[0].ID, Pod: members[0].Pod}
	holder.ID.Container = engine.Holder
	holder.Pod.Holder = holder.ID.Name()
	for _, c := range members {
		c.Pod = holder.Pod
	}
	return holder
}
