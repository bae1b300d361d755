//go:build linux

package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// victimCommand makes the test binary a supervisor that launches containers, and is there to be killed.
const victimCommand = "__victim"

func runVictim(args []string) int {
	var containers []engine.Container
	e, err := Open(endpoint(), args[0])
	if err = errors.Join(err, json.Unmarshal([]byte(args[1]), &containers)); err == nil {
		fmt.Println("ready")
		err = launchOnNetwork(context.Background(), e, containers)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func launchOnNetwork(ctx context.Context, e engine.Engine, pod []engine.Container) error {
	subnet, err := e.CreateNetwork(ctx, pod[0].ID.Run, 1)
	for _, c := range pod {
		c.Pod.Subnet, c.Pod.Address = subnet, engine.Address(subnet, 0)
		if err == nil {
			err = e.Create(ctx, c)
		}
		if err == nil {
			err = e.Start(ctx, c)
		}
	}
	return err
}

func TestStepsRepeatAfterSIGKILL(t *testing.T) {
	t.Parallel()
	for i := range 12 {
		delay := time.Duration(i*i*3) * time.Millisecond
		t.Run(delay.String(), func(t *testing.T) {
			f := alone(t)
			c := f.Script(`echo ran >>/part/count; cat /part/count /secret/key`)
			c.Claim, c.Mounts = "claim", []engine.Mount{
				{Path: "/part", SubPath: "a", Volume: &engine.Volume{Name: "disk", Mode: 0o777}},
				{Path: "/secret", Volume: &engine.Volume{Name: "memory", Memory: true, Mode: 0o755, Files: []engine.File{{Path: "key", Mode: 0o644, Data: []byte("key\n")}}}},
			}
			holder := enginetest.WithHolder(&c)
			pod := []engine.Container{holder, c}
			described, err := json.Marshal(pod)
			f.Must(err)
			victim := exec.Command(os.Args[0], victimCommand, f.dir, string(described))
			ready, err := victim.StdoutPipe()
			f.Must(errors.Join(err, victim.Start()))
			_, err = ready.Read(make([]byte, 1))
			time.Sleep(delay) // any moment will do
			f.Must(errors.Join(err, victim.Process.Kill()))
			_ = victim.Wait()

			f.Must(launchOnNetwork(f.Ctx, f.Engine, pod))
			status := f.Wait(c)
			f.Equal("the exit", []any{status.ExitCode, status.Signalled, status.StartError}, []any{0, false, ""})
			f.Equal("the log", f.Log(c, engine.Stdout), "ran\nkey\n")
			f.removesAll()
		})
	}
}

func TestContainersOutliveContainerd(t *testing.T) {
	f := alone(t)
	c := f.Script(`trap 'echo after; exit 3' TERM; echo before; ` + enginetest.Idle)
	f.Launch(c)
	f.AwaitOutput(c, "before\n")
	before, err := f.Engine.List(f.Ctx, f.RunID)
	f.Must(err)

	f.shell("kill -KILL $(cat " + testhost.ContainerdPIDFile + ")")
	f.Until("containerd's end", func() bool {
		_, err = f.Engine.List(f.Ctx, f.RunID)
		return err != nil
	})
	if !errors.Is(err, engine.ErrUnreachable) {
		t.Errorf("List = %v, want ErrUnreachable", err)
	}
	var after engine.Snapshot
	f.Until("containerd's return", func() bool {
		after, err = f.Engine.List(f.Ctx, f.RunID)
		return err == nil
	})
	f.Equal("the snapshot", after, before)
	f.Must(f.Engine.Stop(f.Ctx, c.ID.Name()))
	f.Equal("the exit code", f.Wait(c).ExitCode, 3)
	f.Equal("the log", f.Log(c, engine.Stdout), "before\nafter\n")
}

func TestKilledLoggerIsReplaced(t *testing.T) {
	f := inParallel(t)
	c := f.Script(`trap 'seq 50000; exit' TERM; echo ready; ` + enginetest.Idle)
	f.Launch(c)
	f.AwaitOutput(c, "ready\n")
	f.shell("kill -KILL " + f.shell(fmt.Sprintf("pgrep -f '%s [l]og .*%s'", HelperCommand, f.RunID)))
	f.Until("the logger's end", func() bool { return !slotOf(f.RunID, containerSlots, c.ID.Name()).helperRuns() })
	f.Must(f.Engine.Stop(f.Ctx, c.ID.Name()))
	f.Equal("lines", strings.Count(f.Log(c, engine.Stdout), "\n"), 50001)
}

func TestWhatOthersDo(t *testing.T) {
	f := inParallel(t)
	c := f.Script(enginetest.Idle)
	f.Launch(c)
	f.shell("ctr tasks delete --force " + c.ID.Name() + " || true")
	f.Equal("the exit of a task that was deleted", f.Wait(c).ExitCode, engine.ExitKilled)

	stray := "stray-" + f.RunID
	f.shell(fmt.Sprintf("ctr run --detach --null-io --label %s=%s docker.io/library/%s %s sleep 1000", engine.LabelRun, f.RunID, testhost.Busybox, stray))
	f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
	f.Equal("containers", f.List(), []engine.Status{{Name: stray, ID: engine.ID{Run: f.RunID, Index: -1, Attempt: -1}, State: engine.Running}})
	f.Must(f.Engine.Remove(f.Ctx, stray))
	f.Equal("containers after Remove", len(f.List()), 0)
	f.removesAll()
}

func TestClaimsCrossNamespaces(t *testing.T) {
	f := inParallel(t)
	elsewhere := endpoint()
	elsewhere.Namespace = "elsewhere"
	other := open(t, elsewhere, "")
	seen := func() (claim engine.Claim) {
		all, err := other.Claims(f.Ctx)
		f.Must(err)
		for _, c := range all {
			if c.Run == f.RunID {
				claim = c
			}
		}
		return claim
	}
	c := f.Script(enginetest.Idle)
	c.Claim = strings.Repeat("long ", 2000)
	f.OnNetwork(&c)
	f.Launch(c)
	f.Equal("the claim", seen(), engine.Claim{Run: f.RunID, Content: c.Claim})
	f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
	f.Until("the claim to be idle", func() bool { return seen().Idle > 0 })

	f.Must(other.RemoveRun(f.Ctx, f.RunID))
	f.Equal("containers", len(f.List()), 0)
	f.Equal("the claim of a removed run", seen(), engine.Claim{})
}
