package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// gpuJob has one worker, which opens the gate NAME, and ends at the gate NAME.finish.
func gpuJob(name string, gpus int) *manifest {
	return job(name, gpuWorker(name, gpus))
}

func gpuWorker(name string, gpus int) *replicaSpec {
	return role("Worker", 1, witnessed(name, "mark "+name+"; await "+name+".finish; say done")).limit(gpu, fmt.Sprint(gpus))
}

// holder starts a gpuJob that must run now, and gives its run id.
func (f *fixture) holder(name string, gpus int, flags ...string) string {
	f.Helper()
	id := f.detach(gpuJob(name, gpus), flags...)
	f.await(name)
	f.reaches(id, "Running")
	return id
}

// waiter starts a gpuJob that must wait, and gives its run id.
func (f *fixture) waiter(name string, gpus int, flags ...string) string {
	f.Helper()
	id := f.detach(gpuJob(name, gpus), flags...)
	f.waits(id)
	return id
}

// waits waits until a job has a place in the queue, with a message that has these parts.
func (f *fixture) waits(job string, parts ...string) status {
	f.Helper()
	return f.statusWhen(job, fmt.Sprintf("waits, saying %q", parts), func(s status) bool {
		if s.Phase == "Running" && len(parts) == 0 {
			f.Fatalf("%s runs, and should wait", job)
		}
		says := s.Queue != nil && s.Queue.Message != ""
		for _, part := range parts {
			says = says && strings.Contains(s.Queue.Message, part)
		}
		return says
	})
}

func TestQueueGoesByPriorityThenAge(t *testing.T) {
	f := onProcess(t)
	f.fakeGPUs(1)
	class := f.write("class.yaml", "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 5}")
	classy := func(name string) *manifest {
		return job(name, gpuWorker(name, 1).with(func(pod *corev1.PodSpec, _ *corev1.Container) { pod.PriorityClassName = "high" }))
	}
	ids := map[string]string{"holder": f.holder("holder", 1)}
	ids["demoted"] = f.detach(classy("demoted"), class, "--priority", "-1")
	ids["old"] = f.waiter("old", 1)
	ids["young"] = f.waiter("young", 1)
	ids["classy"] = f.detach(classy("classy"), class)
	ids["urgent"] = f.waiter("urgent", 1, "--priority", "9")

	order := []string{"holder", "urgent", "classy", "old", "young", "demoted"}
	for place, name := range order[1:] {
		f.statusWhen(name, fmt.Sprint("has the place ", place+1), func(s status) bool { return s.Queue != nil && s.Queue.Position == place+1 })
	}
	// Any other order stalls, since each job keeps the one GPU until its turn.
	for _, name := range order {
		f.await(name)
		f.mark(name + ".finish")
		f.succeeds(ids[name])
	}
}

func TestSmallJobsDoNotStarveALargeOne(t *testing.T) {
	f := onProcess(t)
	f.fakeGPUs(2)
	first, second := f.holder("first", 1), f.holder("second", 1)
	large := f.waiter("large", 2)
	f.mark("first.finish")
	f.succeeds(first)

	var stream []string
	for _, name := range []string{"small-1", "small-2", "small-3"} {
		stream = append(stream, f.waiter(name, 1))
		f.mark(name + ".finish")
	}
	f.contains(f.waits("small-1").Queue.Message, "earlier jobs", large)
	// What the large job doesn't wait for is there for backfill.
	f.up(0, job("filler", role("Worker", 1, "true").request("cpu", "100m")))

	f.mark("second.finish")
	f.await("large")
	f.equal("small jobs that ran first", f.glob("gates/small-?"), []string{})
	f.mark("large.finish")
	f.succeeds(append(stream, second, large)...)
}

func TestPreemptedJobRunsAgain(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		f.fakeGPUs(4)
		victim, a, b := f.holder("victim", 2), f.holder("spared-a", 1), f.holder("spared-b", 1)
		// It takes both a higher priority and --preempt.
		for _, flag := range []string{"--preempt", "--priority=5"} {
			f.up(75, gpuJob("meek", 2), flag, "--queue-timeout", "0s")
		}
		f.equal("preemptions", f.events(victim, "Preempted"), []event{})

		urgent := f.holder("urgent", 2, "--preempt", "--priority=5")
		s := f.waits(victim, urgent)
		f.equal("the victim", []any{s.Phase, s.Holding, s.FirstFailure}, []any{"Queued", false, (*failure)(nil)})
		f.contains(f.events(victim, "Preempted")[0].Message, urgent)
		f.checkStore()

		for _, name := range []string{"urgent", "victim", "spared-a", "spared-b"} {
			f.mark(name + ".finish")
		}
		f.succeeds(urgent, victim, a, b)
		for id, want := range map[string][]int{victim: {143, 0}, a: {0}, b: {0}} {
			f.equal("exit codes", f.status(id).replica("worker-0").exitCodes(), want)
		}
	})
}

func TestSuspendAndResume(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.fakeGPUs(1)
		id, idle, next := f.holder("paused", 1), f.waiter("idle", 1), f.waiter("next", 1)
		f.ok("suspend", idle)
		f.ok("suspend", id)
		f.ok("suspend", id)
		s := f.status(id)
		f.equal("the job", []any{s.Phase, s.Holding, conditionOf(s.Conditions, "Suspended").Status}, []any{"Suspended", false, "True"})
		f.equal("what it has in its engine", append(f.inDocker(id), f.claims(id)...), []string{})
		f.await("next")

		f.ok("resume", id)
		f.waits(id, next)
		f.mark("next.finish")
		f.mark("paused.finish")
		f.succeeds(next, id)
		f.equal("exit codes", f.status(id).replica("worker-0").exitCodes(), []int{143, 0})
		f.contains(f.run(2, "resume", id).stderr, "has ended")

		f.ok("down", idle)
		f.endsAs(idle, "Cancelled", 130)
		f.equal("the job that stayed suspended ran", f.marked("idle"), false)
	})
}

func TestUnchangedWaitIsSilent(t *testing.T) {
	f := onProcess(t)
	f.fakeGPUs(1)
	holder := f.holder("holder", 1)
	up := f.start("up", f.file(gpuJob("patient", 1)))
	up.prints("place in the queue is 1")
	printed, stored := up.stdout.String()+up.stderr.String(), f.read(f.path("state", "state.db"))
	f.contains(printed, "1/1 tasks in gang unschedulable: 0/1 nodes are available, 1 insufficient nvidia.com/gpu.", holder)

	// Nothing is to happen, so there is nothing to wait for but several passes' time.
	time.Sleep(3 * time.Second)
	f.ok("ps")
	f.equal("state.db is unchanged", f.read(f.path("state", "state.db")) == stored, true)
	f.equal("the output", up.stdout.String()+up.stderr.String(), printed)

	f.mark("holder.finish")
	s := f.reaches("patient", "Running")
	f.equal("the conditions", s.replica("worker-0").Conditions, []condition{{Type: "PodScheduled", Status: "True"}})
	f.equal("it has a place in the queue", s.Queue != nil, false)
	f.mark("patient.finish")
	up.exits(0)
}
