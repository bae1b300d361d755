package e2e

import (
	"syscall"
	"testing"

	"github.com/tfrun/tfrun/store"
)

func TestDockerRestartIsNoSuccess(t *testing.T) {
	f := onOwnDocker(t)
	for name, signal := range map[string]syscall.Signal{"term": syscall.SIGTERM, "kill": syscall.SIGKILL} {
		polite := func(name, policy string) *manifest {
			return job(name, role("Worker", 1, "trap 'exit 0' TERM; mark "+name+"; idle").restart(policy))
		}
		watched, unwatched := name+"-watched", name+"-unwatched"
		up := f.start("up", f.file(polite(watched, "Never")))
		orphan := f.detach(polite(unwatched, "OnFailure"))
		f.await(watched, unwatched)
		id := f.reachesRunning(watched)
		f.reaches(orphan, "Running")
		// This one's next supervisor has seen nothing of the restart.
		f.killSupervisor(orphan)

		f.host.RestartDocker(t, signal)
		f.contains(up.exits(4).text(), "was restarted")
		f.run(4, "wait", orphan)
		f.endsAs(id, "EngineRestarted", 4)
		f.endsAs(orphan, "EngineRestarted", 4)
	}
}

// reachesRunning gives the id of a job's run, once that is running.
func (f *fixture) reachesRunning(job string) string {
	f.Helper()
	f.reaches(job, "Running")
	return f.get(job).Metadata.UID
}

func TestRunsFromBeforeARebootDoNotStartAgain(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.fakeGPUs(1)
		running, queued := f.holder("running", 1), f.waiter("queued", 1)
		// The waiting one goes first, or it would adopt the other.
		for _, id := range []string{queued, running} {
			f.killSupervisor(id)
			f.must(f.store().Update(func(tx *store.Tx) error {
				record, err := tx.Record(id)
				if err != nil {
					return err
				}
				record.Run.Boot = "an earlier boot"
				return tx.Save(&record, nil)
			}))
		}
		f.contains(f.run(4, "wait", running).text(), "machine was restarted")
		f.endsAs(running, "NodeLost", 4)
		f.endsAs(queued, "NodeLost", 4)
		f.equal("the queued job ran", f.marked("queued"), false)
	})
}
