package docker

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// polite exits 0 when it is told to stop.
const polite = `trap 'exit 0' TERM; echo ready; while :; do sleep 0.1; done`

func (f fixture) epoch() string {
	f.Helper()
	snapshot, err := f.Engine.List(f.Ctx, f.RunID)
	f.Must(err)
	return snapshot.Epoch
}

func TestDaemonRestart(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			f := on(t, testhost.Start(t))
			// The lingering one keeps the daemon answering after the other has exited.
			c, lingering := f.Script(polite), f.Script(`trap 'sleep 1; exit 0' TERM; echo ready; while :; do sleep 0.1; done`)
			for _, c := range []engine.Container{c, lingering} {
				f.Launch(c)
				f.AwaitOutput(c, "ready\n")
			}
			before := f.epoch()

			ctx, cancel := context.WithCancel(f.Ctx)
			var background sync.WaitGroup
			defer background.Wait()
			defer cancel()
			background.Go(func() { f.Engine.Watch(ctx, f.RunID, func() {}) })
			background.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
					snapshot, err := f.Engine.List(ctx, f.RunID)
					if err != nil && ctx.Err() == nil && !errors.Is(err, engine.ErrUnreachable) {
						t.Errorf("List: %v", err)
					}
					for _, status := range snapshot.Containers {
						if status.State == engine.Exited && snapshot.Epoch == before {
							t.Errorf("an exit under the old epoch: %+v", status)
							return
						}
					}
				}
			})
			following, ended := make(chan struct{}), make(chan error, 2)
			for _, fromFile := range []bool{false, true} {
				f.host.ShowData(t, fromFile)
				background.Go(func() {
					ended <- f.Engine.Logs(ctx, c.ID.Name(), enginetest.Stdout(func([]byte) error {
						following <- struct{}{}
						return nil
					}))
				})
				<-following
			}

			f.host.StopDocker(t, signal)
			for range cap(ended) {
				if err := <-ended; signal == syscall.SIGKILL && !errors.Is(err, engine.ErrUnreachable) {
					t.Errorf("the log of a running container ended with %v", err)
				}
			}
			if _, err := f.Engine.Info(f.Ctx); !errors.Is(err, engine.ErrUnreachable) {
				t.Errorf("Info = %v", err)
			}
			f.host.StartDocker(t)
			f.Equal("exit code", f.Wait(c).ExitCode, 0)
			f.Must(f.Engine.Start(f.Ctx, c))
			f.Equal("state after another Start", f.Status(c).State, engine.Exited)

			// Only a Watch that is connected again can learn of this signal.
			later := f.Script(polite)
			f.Launch(later)
			id, seen := f.inspect(later, "{{.Id}}"), &f.Engine.(*Engine).seen
			f.Until("Watch to hear of a signal", func() bool {
				f.docker("kill", "--signal=WINCH", id)
				seen.mu.Lock()
				defer seen.mu.Unlock()
				return len(seen.signals[id]) > 0
			})
		})
	}
}

func TestDaemonWithOtherDefaults(t *testing.T) {
	t.Parallel()
	f := on(t, testhost.Start(t))
	flags := []string{"--live-restore", "--init", "--mtu=1300", "--log-opt=max-size=10k", "--log-opt=max-file=2", "--log-opt=compress=true"}
	f.Must(os.Remove(f.host.GPUHook()))
	f.host.StopDocker(t, syscall.SIGTERM)
	f.host.StartDocker(t, flags...)

	burst := f.Script("seq 50000")
	f.Launch(burst)
	f.Equal("lines", f.countLines(burst), 50000)

	plain := f.Script("echo $$; cat /sys/class/net/eth0/mtu")
	f.OnNetwork(&plain)
	f.Equal("pid and MTU", f.Output(plain), "1\n1300\n")

	gpu := f.Script("true")
	gpu.GPUs = []string{"GPU-a"}
	f.Must(f.Engine.Create(f.Ctx, gpu))
	wantError(t, f.Engine.Start(f.Ctx, gpu), "NVIDIA Container Toolkit")
	f.Equal("state with no GPU driver", f.Status(gpu).State, engine.Created)

	f.Launch(f.Script("exec sleep 600"))
	before := f.epoch()
	f.host.StopDocker(t, syscall.SIGTERM)
	f.host.StartDocker(t, append(flags, "--log-opt=mode=non-blocking", "--log-opt=max-buffer-size=1m")...)
	f.Equal("epoch under live-restore", f.epoch(), before)
	f.Equal("output with a buffered log", f.Output(f.Script("echo fine")), "fine\n")
}
