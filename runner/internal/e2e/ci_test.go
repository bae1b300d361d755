package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func TestKilledEphemeralRunFreesItsGPUs(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.fakeGPUs(1)
		up := f.start("up", "--ephemeral", f.file(gpuJob("doomed", 1)))
		f.await("doomed")
		id := f.runs()[0]
		// A waiting job of the same store could adopt the run. One of another can't.
		other := f.neighbour()
		next := other.waiter("next", 1)
		up.signal(syscall.SIGKILL)
		f.await("next")
		f.endsAs(id, "Cancelled", 130)
		f.mark("next.finish")
		other.succeeds(next)
	})
}

func TestSignalsTearAnEphemeralRunDown(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				worker := role("Worker", 4, "trap '' TERM; mark $REPLICA; idle")
				worker.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
				up := f.start("up", "--ephemeral", "--artifacts", "report", f.file(job("deaf", worker)))
				f.await("worker-0", "worker-1", "worker-2", "worker-3")
				began := time.Now()
				up.signal(signal)
				r := up.exits(130)
				f.Logf("the teardown took %s", time.Since(began).Round(10*time.Millisecond))
				f.nothingLeft()
				f.lacks(r.text(), "\x1b")
				f.endsAs(f.runs()[0], "Cancelled", 130)
				s, suite := f.report("report")
				f.equal("the report", []any{s.Phase, suite.Failures, suite.Skipped}, []any{"Cancelled", 1, 4})
			})
		})
	}
}

func TestTimeouts(t *testing.T) {
	f := onProcess(t)
	f.fakeGPUs(1)
	// The limit on the wait doesn't bound the run.
	holder := f.holder("holder", 1, "--queue-timeout", "0s")
	f.contains(f.up(75, gpuJob("impatient", 1), "--queue-timeout", "300ms").text(), "insufficient "+gpu, holder)
	f.endsAs(f.get("impatient").Metadata.UID, "QueueTimeout", 75)

	f.up(124, job("slow", role("Worker", 1, "idle")), "--timeout", "5s")
	f.endsAs(f.get("slow").Metadata.UID, "Timeout", 124)

	// These two only stop waiting.
	f.run(124, "wait", holder, "--timeout", "200ms")
	f.up(124, gpuJob("holder", 1), "--timeout", "200ms")
	f.mark("holder.finish")
	f.succeeds(holder)
}

func TestPrune(t *testing.T) {
	onBoth(t, func(f *fixture) {
		pruned := func(flags ...string) []string {
			return decode[struct{ Removed []string }](f, f.ok(append([]string{"prune", "-o", "json"}, flags...)...)).Removed
		}
		kept := f.detach(job("kept", role("Worker", 1, "exit 1")), "--keep")
		f.run(1, "wait", kept)
		live := f.detach(job("live", role("Worker", 1, "idle")))
		f.equal("runs older than a week", pruned("--older-than", "7d"), []string{})
		f.equal("runs pruned", pruned(), []string{kept})
		f.equal("what the pruned run has in Docker", f.inDocker(kept), []string{})
		f.equal("runs, and runs on disk", [][]string{f.ps("-a"), f.runs()}, [][]string{{live}, {live}})
	})
}

func TestPruneSparesARunThatIsStillBeingReported(t *testing.T) {
	f := onProcess(t)
	up := f.start("up", "--artifacts", "report", f.file(job("late", role("Worker", 1, "echo ready; await finish"))))
	up.prints("| ready")
	id := f.runs()[0]
	up.signal(syscall.SIGTSTP)
	f.mark("finish")
	f.ok("wait", id)
	f.ok("prune")
	up.signal(syscall.SIGCONT)
	up.exits(0)
	f.equal("the log", f.read(f.path("report", "logs", "worker-0.log")), "ready\n")
	f.contains(f.ok("prune"), id)
}

// inRunner runs tfrun in a container that has the daemon's socket, and a store that nothing else can see.
func (f *fixture) inRunner(name string, args ...string) *command {
	options := []string{
		"run", "--rm", "--name", name, "--network=none", "--env", "PATH=/bin:" + f.path("bin"),
		"--volume", strings.TrimPrefix(f.host.DockerHost(), "unix://") + ":/var/run/docker.sock",
	}
	paths := []string{f.binary, f.dir, filepath.Join(repository, "runner/internal/e2e/testdata")}
	for _, path := range paths {
		options = append(options, "--volume", path+":"+path+":ro")
	}
	return f.launch(f.prepare("docker", slices.Concat(options, []string{testhost.Busybox, f.binary}, args)...))
}

func TestRunnerThatIsAContainer(t *testing.T) {
	f := onDocker(t)
	f.fakeGPUs(1)
	runner := filepath.Base(f.dir)
	f.mark("built.finish")
	f.contains(f.inRunner(runner+"-1", "up", "--ephemeral", f.file(gpuJob("built", 1))).exits(0).stdout, "worker-0 | done\n")

	doomed := f.inRunner(runner+"-2", "up", "--ephemeral", f.file(gpuJob("doomed", 1)))
	doomed.prints("| start")
	id := f.nodeReports()[0].GPUs[0].Run
	next := f.waiter("next", 1)
	f.contains(f.status(next).Queue.Message, "doomed (run "+id)
	f.docker("kill", runner+"-2")
	f.await("next")
	f.equal("the dead runner's claim", f.claims(id), []string{})
	f.until("the removal of the dead runner's run", func() bool { return len(f.inDocker(id)) == 0 })
	f.mark("next.finish")
	f.succeeds(next)
}
