package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// neighbour is another store on the same machine: it shares the engine, the GPUs and the gates.
func (f *fixture) neighbour() *fixture {
	n := newFixture(f.T, f.host)
	for _, dir := range []string{"bin", "gates"} {
		f.must(os.Remove(n.path(dir)))
		f.must(os.Symlink(f.path(dir), n.path(dir)))
	}
	n.setenv("TFRUN_CLAIMS_DIR=" + f.path("claims"))
	return n
}

// This is not parallel: forty busy processes would starve the other tests.
func TestTwentyJobsFromTwoStoresShareFourGPUs(t *testing.T) {
	t.Run("docker", func(t *testing.T) { newFixture(t, testhost.Shared(t)).stampede() })
	t.Run("process", func(t *testing.T) { newFixture(t, nil).stampede() })
}

func (f *fixture) stampede() {
	const jobs = 20
	cards := f.fakeGPUs(4)
	file := f.file(job("ci", role("Worker", 1, `use() { echo $1 >>"$GATES/$NVIDIA_VISIBLE_DEVICES"; }
		use taken; sleep 0.3; use freed`).limit(gpu, "1")))
	stores := []*fixture{f, f.neighbour()}
	var ups []*command
	for i := range jobs {
		ups = append(ups, stores[i%2].start("up", "--ephemeral", file))
	}
	for _, up := range ups {
		up.exits(0)
	}

	uses := 0
	for _, path := range f.glob("gates/GPU-*") {
		record := f.read(path)
		count := strings.Count(record, "taken")
		f.equal("the record of "+path, record, strings.Repeat("taken\nfreed\n", count))
		uses += count
	}
	f.equal("the number of uses", uses, jobs)
	f.equal("the GPUs used", len(f.glob("gates/GPU-*")), len(cards))
	for _, user := range stores {
		f.equal("the number of runs", len(user.runs()), jobs/2)
		user.succeeds(user.runs()...)
	}
}

func TestAnotherStoresRunCounts(t *testing.T) {
	onBoth(t, func(f *fixture) {
		cards := f.fakeGPUs(2)
		other := f.neighbour()
		theirs := other.holder("theirs", 1)
		mine := f.holder("mine", 1)

		node := f.nodeReports()[0]
		f.equal("the node", []string{node.Name, node.Capacity[gpu], node.Free[gpu]}, []string{"local", "2", "0"})
		f.equal("the holders", []string{node.GPUs[0].UUID, node.GPUs[0].Run, node.GPUs[1].UUID, node.GPUs[1].Run}, []string{cards[0], theirs, cards[1], mine})
		table := f.ok("nodes")
		f.matches(table, gpu+` .* 0 +2\n`)
		f.matches(table, cards[0]+` +Stand-in GPU +theirs \(run `+theirs+` of \S+@`)
		f.matches(table, cards[1]+` +Stand-in GPU +worker-0 of mine`)
		f.lacks(table, "\x1b")

		// Its claim outlives its supervisor, and no priority reaches into its store.
		other.killSupervisor(theirs)
		next := f.waiter("next", 2, "--preempt", "--priority=9")
		f.contains(f.status(next).Queue.Message, theirs)
		for _, name := range []string{"theirs", "mine", "next"} {
			f.mark(name + ".finish")
		}
		other.ok("wait", theirs)
		other.succeeds(theirs)
		f.succeeds(mine, next)
	})
}

func TestClaimSurvivesAPrune(t *testing.T) {
	f := onOwnDocker(t)
	f.fakeGPUs(1)
	// Between the pods of a back-off, no container mounts the claim.
	id := f.detach(job("flaky", role("Worker", 1, "[ -e $GATES/steady ] || exit 130; mark running; await finish").restart("ExitCode").limit(gpu, "1")))
	f.until("a prune that takes the claim", func() bool {
		return len(f.events(id, "Restarting")) > 0 && strings.Contains(f.docker("volume", "prune", "--force"), id+".claim")
	})
	f.mark("steady")
	f.await("running")

	f.docker("system", "prune", "--force", "--volumes")
	f.equal("the number of claims", len(f.claims(id)), 1)
	f.contains(f.neighbour().up(75, gpuJob("rival", 1), "--queue-timeout=0s").text(), id)
	f.mark("finish")
	f.succeeds(id)
}

func TestRunThatLostItsClaimYields(t *testing.T) {
	f := onProcess(t)
	f.fakeGPUs(1)
	id := f.detach(job("absent", role("Worker", 1, witnessed("absent", "if first tried; then await crash; exit 1; fi")).restart("OnFailure").limit(gpu, "1")))
	f.await("tried")
	f.killSupervisor(id)
	// With its last process, the run's claim ends.
	f.mark("crash")
	other := f.neighbour()
	rival := other.holder("rival", 1)

	f.waits(id, rival)
	f.equal("exit codes", f.status(id).replica("worker-0").exitCodes(), []int{1})
	f.mark("rival.finish")
	f.succeeds(id)
	other.succeeds(rival)
}

func TestForceDownKillsAtOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		worker := role("Worker", 1, "trap '' TERM; mark deaf; await never")
		worker.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		id := f.detach(job("deaf", worker))
		f.await("deaf")
		f.ok("down", "--force", id)
		f.endsAs(id, "Cancelled", 130)
		f.equal("exit codes", f.status(id).replica("worker-0").exitCodes(), []int{137})
		f.run(2, "down", "--force", "1nobody")
	})
}

func TestForceDownOfAnotherStoresRun(t *testing.T) {
	t.Parallel()
	running := func(owner *fixture, id string) { owner.reaches(id, "Running") }
	for name, c := range map[string]struct {
		script string
		before func(owner *fixture, id string)
	}{
		"running":      {"idle", running},
		"unsupervised": {"idle", func(owner *fixture, id string) { running(owner, id); owner.killSupervisor(id) }},
		"backing off": {"exit 1", func(owner *fixture, id string) {
			owner.until("a long back-off", func() bool { return len(owner.events(id, "Restarting")) >= 4 })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := onDocker(t)
			owner := f.neighbour()
			id := owner.detach(job("hog", role("Worker", 1, "[ ! -e $GATES/removed ] || exit 0; "+c.script).restart("OnFailure")).set("spec.runPolicy.backoffLimit", 7))
			c.before(owner, id)
			f.run(2, "down", id)
			f.contains(f.ok("down", "--force", id), id)
			f.mark("removed")
			f.equal("what the run has in Docker", append(f.inDocker(id), f.claims(id)...), []string{})
			owner.run(4, "wait", id)
			owner.endsAs(id, "Evicted", 4)
		})
	}
}

func TestForceDownLeavesAnotherStoresProcesses(t *testing.T) {
	f := onProcess(t)
	f.fakeGPUs(1)
	owner := f.neighbour()
	id := owner.holder("theirs", 1)
	f.contains(f.run(2, "down", "--force", id).stderr, "--state-dir")
	f.mark("theirs.finish")
	owner.succeeds(id)
}
