package process_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
)

// family is the PIDs of a program and what is around it.
type family struct{ shim, main, bareChild, daemon int }

// launchFamily runs a program with a child that has no environment, and a
// daemon in a session of its own. Both hold its output open.
func launchFamily(f *enginetest.Fixture, daemonPrefix string) (engine.Container, family) {
	c := f.Script(`env -i sleep 1000 & echo $PPID $$ $!
		(` + daemonPrefix + ` setsid sh -c 'echo $$ ready >"$0"; exec sleep 1000' daemon &)
		until [ -s daemon ]; do sleep 0.01; done; cat daemon; wait`)
	f.Launch(c)
	var pids family
	_, err := fmt.Sscan(f.AwaitOutput(c, "ready\n"), &pids.shim, &pids.main, &pids.bareChild, &pids.daemon)
	f.Must(err)
	return c, pids
}

func alive(pids ...int) bool {
	for _, pid := range pids {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil && !strings.Contains(string(stat), ") Z ") {
			return true
		}
	}
	return false
}

func TestExitEndsTheWholeTree(t *testing.T) {
	f, _ := newFixture(t)
	c, pids := launchFamily(f, "env -i")
	f.Must(syscall.Kill(pids.main, syscall.SIGUSR1))
	status := f.Wait(c)
	f.Equal("exit code", status.ExitCode, 128+int(syscall.SIGUSR1))
	f.Equal("Signalled", status.Signalled, false)
	f.Equal("something is alive", alive(pids.bareChild, pids.daemon), false)
	f.Until("the shim's end", func() bool { return !alive(pids.shim) })
}

func TestExitEndsCommandsOfExec(t *testing.T) {
	f, _ := newFixture(t)
	c := f.Script(`until [ -e executed ]; do sleep 0.01; done`)
	f.Launch(c)
	code, err := f.Engine.Exec(f.Ctx, c.ID.Name(), engine.Command{Args: []string{"sh", "-c", ": >executed; " + enginetest.Idle}})
	f.Must(err)
	f.Equal("exit code", code, 137)
}

func TestKilledShim(t *testing.T) {
	for name, next := range map[string]func(*enginetest.Fixture, engine.Container){
		"List": func(f *enginetest.Fixture, c engine.Container) {
			status := f.Wait(c)
			if status.ExitCode != 137 || !status.Signalled {
				f.Errorf("status = %+v, want Signalled with 137", status)
			}
			f.Must(f.Engine.Start(f.Ctx, c))
			f.Equal("after another Start", f.Status(c), status)
		},
		"Remove":    func(f *enginetest.Fixture, c engine.Container) { f.Must(f.Engine.Remove(f.Ctx, c.ID.Name())) },
		"RemoveRun": func(f *enginetest.Fixture, _ engine.Container) { f.Must(f.Engine.RemoveRun(f.Ctx, f.RunID)) },
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := newFixture(t)
			bystander := f.Script(enginetest.Idle)
			f.Launch(bystander)
			c, pids := launchFamily(f, "")
			f.Must(syscall.Kill(pids.shim, syscall.SIGKILL))
			f.Until("the group to die with its shim", func() bool { return !alive(pids.main, pids.bareChild) })
			next(f, c)
			f.Equal("the daemon is alive", alive(pids.daemon), false)
			if name != "RemoveRun" {
				f.Equal("another container", f.Status(bystander).State, engine.Running)
			}
		})
	}
}

func TestTerminatedShimIsAnInterruption(t *testing.T) {
	f, _ := newFixture(t)
	c, pids := launchFamily(f, "")
	f.Must(syscall.Kill(pids.shim, syscall.SIGTERM))
	if status := f.Wait(c); status.ExitCode != 143 || !status.Signalled {
		t.Errorf("status = %+v, want Signalled with 143", status)
	}
}

func TestStopReachesTheProcessGroup(t *testing.T) {
	f, _ := newFixture(t)
	c := f.Script(`trap : TERM; sh -c "trap 'echo child stopped; exit' TERM; echo ready; $1"; true`, enginetest.Idle)
	f.Launch(c)
	f.AwaitOutput(c, "ready\n")
	f.Must(f.Engine.Stop(f.Ctx, c.ID.Name()))
	f.Equal("log", f.Log(c, engine.Stdout), "ready\nchild stopped\n")
}

func TestOutputHeldByAStrangerDoesNotHideTheExit(t *testing.T) {
	f, _ := newFixture(t)
	c, pids := launchFamily(f, "")
	held, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/1", pids.main), os.O_WRONLY, 0)
	f.Must(err)
	defer held.Close()
	f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
	f.Equal("exit code", f.Wait(c).ExitCode, 137)
}

// startElsewhere runs Start, for the fixture's first container, in a process of its own.
func startElsewhere(f *enginetest.Fixture, dir string, inherited ...*os.File) *exec.Cmd {
	cmd := exec.Command(os.Args[0], startCommand, dir, f.RunID)
	cmd.ExtraFiles, cmd.Stderr = inherited, os.Stderr
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	out, err := cmd.StdoutPipe()
	f.Must(err)
	f.Must(cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	f.Must(err)
	return cmd
}

func TestStartIsOnceWheneverItsCallerIsKilled(t *testing.T) {
	f, opts := newFixture(t)
	c := f.Script("echo ran >>count")
	for round := range 40 {
		f.Must(f.Engine.Create(f.Ctx, c))
		victim, rival := startElsewhere(f, opts.Dir), (*exec.Cmd)(nil)
		time.Sleep(time.Duration(round*round) * 10 * time.Microsecond)
		f.Must(victim.Process.Kill())
		if round%2 == 0 {
			rival = startElsewhere(f, opts.Dir)
		}
		f.Must(f.Engine.Start(f.Ctx, c))
		if rival != nil {
			f.Must(rival.Wait())
		}
		_ = victim.Wait()

		f.Equal("exit code", f.Wait(c).ExitCode, 0)
		f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
		count, err := os.ReadFile(filepath.Join(opts.WorkDir, "count"))
		f.Must(err)
		f.Equal("starts", strings.Count(string(count), "ran"), round+1)
	}
}

func TestNoDescriptorLeaks(t *testing.T) {
	f, opts := newFixture(t)
	c := f.Script("echo $$; exec sleep 1000")
	f.Must(f.Engine.Create(f.Ctx, c))
	// The caller has a lock that is not close-on-exec, as when it was handed down.
	path := filepath.Join(t.TempDir(), "lock")
	lock, err := os.Create(path)
	f.Must(err)
	f.Must(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	f.Must(startElsewhere(f, opts.Dir, lock, lock, lock, lock).Wait())
	f.Must(lock.Close())

	lock, err = os.Open(path)
	f.Must(err)
	defer lock.Close()
	f.Until("the caller's lock to be free", func() bool { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil })
	pid, err := strconv.Atoi(strings.TrimSpace(f.AwaitOutput(c, "\n")))
	f.Must(err)
	f.Until("the program to have only its standard files", func() bool {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		return err == nil && len(open) == 3
	})
}
