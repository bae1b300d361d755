package e2e

import (
	"os"
	"syscall"
	"testing"
)

func TestLookingAtALiveRun(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		file := f.file(job("live", role("PS", 1, "idle"), role("Worker", 2, "echo step 1; await finish; echo step 2")).set("spec.successPolicy", "AllWorkers"))
		up := f.start("up", file)
		up.prints("worker-1 | step 1\n")

		// The job can't end until these have answered.
		s := f.statusWhen("live", "runs everywhere", func(s status) bool { return s.ReplicaStatuses["PS"].Active+s.ReplicaStatuses["Worker"].Active == 3 })
		f.equal("counts", s.ReplicaStatuses, map[string]counts{"PS": {Active: 1}, "Worker": {Active: 2}})
		f.equal("the state", []any{s.Phase, s.ExitCode, s.Holding}, []any{"Running", (*int)(nil), true})
		f.matches(f.ok("ps"), `live .*Running`)
		f.equal("the log so far", f.ok("logs", "live", "worker-1"), "step 1\n")

		logs, events := f.start("logs", "-f", "live", "worker-1"), f.start("events", "-f", "live")
		wait, again := f.start("wait", "live"), f.start("up", file)
		logs.prints("step 1")
		events.prints("Started")
		again.prints("step 1")
		f.mark("finish")
		up.exits(0)
		wait.exits(0)
		f.contains(again.exits(0).stdout, "worker-1 | step 2\n")
		f.equal("the followed log", logs.exits(0).stdout, "step 1\nstep 2\n")
		f.equal("the followed events", events.exits(0).stdout, f.ok("events", "live"))
		f.equal("the number of runs", len(f.ps("-a")), 1)
	})
}

func TestOnlyItsCreatorsSignalCancelsARun(t *testing.T) {
	f := onProcess(t)
	file := f.file(job("shared", role("Worker", 1, "echo ready; idle")))
	creator := f.start("up", file)
	creator.prints("ready")

	attached := f.start("up", file)
	attached.prints("ready")
	attached.signal(os.Interrupt)
	attached.exits(130)
	f.equal("the phase", f.status("shared").Phase, "Running")

	creator.signal(syscall.SIGTERM)
	creator.exits(130)
	f.equal("the phase", f.status("shared").Phase, "Cancelled")
}

func TestDownThenRemove(t *testing.T) {
	onBoth(t, func(f *fixture) {
		id := f.detach(job("spare", role("Worker", 2, "echo working; mark $REPLICA; idle")))
		f.await("worker-0", "worker-1")
		f.contains(f.run(2, "rm", id).stderr, "tfrun down")
		wait := f.start("wait", id)

		f.ok("down", "spare")
		f.nothingLeft()
		wait.exits(130)
		f.ok("down", "spare")
		f.equal("the phase", f.status(id).Phase, "Cancelled")
		f.equal("the log", f.ok("logs", id, "worker-1"), "working\n")
		f.equal("live runs", f.ps(), []string{})
		f.equal("all runs", f.ps("-a"), []string{id})

		f.ok("rm", "spare")
		f.run(2, "status", id)
		f.equal("all runs", f.ps("-a"), []string{})
		f.equal("runs on disk", f.runs(), []string{})
	})
}

func TestDownAtOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		worker := role("Worker", 4, "idle")
		// A shell that hasn't set its trap yet ignores SIGTERM as process 1.
		worker.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
		id := f.detach(job("brief", worker))
		f.ok("down", id)
		f.nothingLeft()
		f.run(130, "wait", id)
	})
}

func TestDownWhileQueued(t *testing.T) {
	f := onProcess(t)
	f.fakeGPUs(1)
	holder := f.detach(job("holder", role("Worker", 1, "idle").limit(gpu, "1")))
	f.reaches(holder, "Running")
	waiter := f.detach(job("waiter", role("Worker", 1, "true").limit(gpu, "1")))
	f.ok("down", waiter)

	s := f.status(waiter)
	f.equal("the cancelled job", []any{s.Phase, s.replica("worker-0").Attempts}, []any{"Cancelled", []attempt{}})
	f.equal("live runs", f.ps(), []string{holder})
}

func TestWhichRunANameMeans(t *testing.T) {
	f := onProcess(t)
	meant := func(job string) string { return f.get(job).Metadata.UID }
	old := f.detach(job("twin", role("Worker", 1, "exit 1")))
	f.run(1, "wait", "twin")
	live := f.detach(job("twin", role("Worker", 1, "idle")).set("metadata.namespace", "team"))
	latest := f.detach(job("twin", role("Worker", 1, "true")))
	f.ok("wait", latest)

	f.equal("an id", meant(old), old)
	f.equal("a name with a live run", meant("twin"), live)
	f.equal("a name with none", meant("default/twin"), latest)

	other := f.detach(job("twin", role("Worker", 1, "idle")))
	f.contains(f.run(2, "down", "twin").stderr, live, other)
	f.equal("a name with its namespace", meant("team/twin"), live)
	f.contains(f.up(2, job("twin", role("Worker", 2, "idle"))).stderr, other)
	f.equal("live runs", f.ps(), []string{live, other})
}
