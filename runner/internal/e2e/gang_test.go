package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// cpus is how many the engine has.
func (f *fixture) cpus() int {
	if f.host == nil {
		return runtime.NumCPU()
	}
	return decode[int](f, f.docker("info", "--format", "{{.NCPU}}"))
}

func TestJobsThatNeedAllCPUsTakeTurns(t *testing.T) {
	test := func(f *fixture) {
		half := fmt.Sprintf("%dm", f.cpus()*500)
		first := f.detach(job("first", role("Worker", 2, "await finish").request("cpu", half)))
		f.reaches(first, "Running")
		// A missing request is its limit.
		second := f.detach(job("second", role("Worker", 2, "mark second").limit("cpu", half)).set("spec.successPolicy", "AllWorkers"))

		s := f.statusWhen(second, "has a place in the queue", func(s status) bool { return s.Queue != nil && s.Queue.Message != "" })
		f.equal("the waiting job", []any{s.Phase, s.Queue.Position, s.Holding}, []any{"Queued", 1, false})
		f.contains(s.Queue.Message, "2/2 tasks in gang unschedulable", "insufficient cpu")
		f.equal("its counts", s.ReplicaStatuses, map[string]counts{"Worker": {}})
		for _, r := range s.Replicas {
			scheduled := conditionOf(r.Conditions, "PodScheduled")
			f.equal(r.Name, []string{r.Phase, r.Node, scheduled.Status, scheduled.Reason}, []string{"Pending", "", "False", "Unschedulable"})
		}
		f.equal("what it has in Docker", f.inDocker(second), []string{})
		f.equal("live runs", f.ps(), []string{first, second})
		f.equal("it has run", f.marked("second"), false)

		f.mark("finish")
		f.ok("wait", second)
		f.ok("wait", first)
		began := f.events(second, "Admitted")[0].Time
		for _, r := range f.status(first).Replicas {
			for _, a := range r.Attempts {
				if began.Before(a.FinishedAt) {
					f.Errorf("the second job was admitted at %s, but the first one's %s ran until %s", began, r.Name, a.FinishedAt)
				}
			}
		}
	}
	t.Parallel()
	t.Run("docker", func(t *testing.T) { test(onOwnDocker(t)) })
	t.Run("process", func(t *testing.T) { test(onProcess(t)) })
}

func TestGangThatCanNeverFit(t *testing.T) {
	onBoth(t, func(f *fixture) {
		// Each replica would fit by itself.
		r := f.up(3, job("big", role("Worker", f.cpus()+1, "true").request("cpu", "1")))
		f.contains(r.stderr, "cpu")
		f.equal("runs", f.ps("-a"), []string{})
	})
}

func TestReplicaThatCannotBeCreatedUndoesTheGang(t *testing.T) {
	onBoth(t, func(f *fixture) {
		absent := hostPath("data", f.path("absent"))
		absent.HostPath.Type = new(corev1.HostPathDirectory)
		r := f.up(4, job("partial",
			role("Chief", 1, "mark started"),
			role("PS", 1, "mark started"),
			role("Worker", 1, "mark started").mount(absent, "/data"),
		))
		f.nothingLeft()
		f.contains(r.text(), "worker-0", f.path("absent"))
		f.equal("a replica ran", f.marked("started"), false)
		s := f.status("partial")
		f.equal("the verdict", []any{s.Phase, s.Holding}, []any{"Failed", false})
		for _, r := range s.Replicas {
			f.equal(r.Name+"'s attempts", r.Attempts, []attempt{})
		}
	})
}

func TestPlantedContainersAreRemoved(t *testing.T) {
	f := onDocker(t)
	id := f.detach(job("guarded", role("Worker", 2, "mark $REPLICA; await finish")).set("spec.successPolicy", "AllWorkers"))
	f.await("worker-0", "worker-1")
	genuine := f.inDocker(id)

	// The supervisor is held, so that it finds them running, and can't remove one under `docker run`.
	supervisor := f.supervisor(id)
	f.must(syscall.Kill(supervisor, syscall.SIGSTOP))
	f.Cleanup(func() { _ = syscall.Kill(supervisor, syscall.SIGCONT) })
	planted := map[string]string{"1": "duplicate", "2": "out of range", "x": "not a valid"}
	for index := range planted {
		f.docker("run", "--detach", "--network=none", "--name=planted-"+id+"-"+index,
			"--label=tfrun.run="+id, "--label=tfrun.role=worker", "--label=tfrun.index="+index,
			"--label=tfrun.container=tensorflow", "--label=tfrun.attempt=1", testhost.Busybox, "sleep", "600")
	}
	f.must(syscall.Kill(supervisor, syscall.SIGCONT))

	f.until("an event for each", func() bool { return len(f.events(id, "DuplicateRemoved", "StrayRemoved")) >= len(planted) })
	events := f.ok("events", id)
	for index, why := range planted {
		f.equal("events about index "+index, strings.Count(events, "planted-"+id+"-"+index), 1)
		f.matches(events, "planted-"+id+"-"+index+".*"+why)
	}
	f.equal("what the run has in Docker", f.inDocker(id), genuine)
	f.mark("finish")
	f.ok("wait", id)
	for _, r := range f.status(id).Replicas {
		f.equal(r.Name+"'s exit codes", r.exitCodes(), []int{0})
	}
}
