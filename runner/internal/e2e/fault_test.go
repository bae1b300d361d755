package e2e

import (
	"strings"
	"syscall"
	"testing"
)

// onContainers runs a test on each engine that isolates its replicas.
func onContainers(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	t.Run("docker", func(t *testing.T) { test(onDocker(t)) })
	t.Run("containerd", func(t *testing.T) { test(onContainerd(t)) })
}

func TestAFaultFiresOnceThoughItsLineComesWhileThereIsNoSupervisor(t *testing.T) {
	onBoth(t, func(f *fixture) {
		id := f.detach(job("victim", role("Worker", 1, `echo step 1; await go; echo "step 2, of many"; mark printed; await never-mind`).restart("OnFailure")),
			"--fault", "kill:Worker-0,on=step 2, of")
		f.reaches(id, "Running")
		f.must(syscall.Kill(f.supervisor(id), syscall.SIGKILL))
		f.mark("go")
		f.await("printed")
		f.until("the line to come again", func() bool { return strings.Count(f.ok("logs", id, "worker-0"), "step 2") == 2 })
		f.must(syscall.Kill(f.supervisor(id), syscall.SIGKILL))
		f.mark("never-mind")
		f.run(0, "wait", id)
		f.equal("exit codes", f.status(id).replica("worker-0").exitCodes(), []int{137, 0})
		f.equal("injections", len(f.events(id, "FaultInjected")), 1)
	})
}

func TestOOMFaultIsRealUnderALimit(t *testing.T) {
	onContainers(t, func(f *fixture) {
		f.up(1, job("hungry", role("Worker", 1, "echo up; idle").limit("memory", "96Mi")), "--fault", "oom:worker-0,on=up")
		f.equal("the first failure", f.status("hungry").FirstFailure, &failure{Replica: "worker-0", Container: "tensorflow", Attempt: 1, ExitCode: 137, Reason: "OOMKilled"})
		f.lacks(f.ok("events", "hungry"), "simulated")
	})
}

func TestOOMFaultSaysWhenItIsSimulated(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.contains(f.up(1, job("unbounded", role("Worker", 1, "idle")), "--fault", "oom:worker-0").stderr, "SIGKILL as a simulated OOM kill")
		f.equal("exit codes", f.status("unbounded").replica("worker-0").exitCodes(), []int{137})
	})
}

func TestPauseFreezesAReplicaUntilItIsLifted(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		// The replica itself finds the gap between two of its ticks.
		f.up(0, job("frozen", role("Worker", 1, `echo up; last=$(date +%s)
			while now=$(date +%s); [ $((now - last)) -lt 2 ]; do last=$now; sleep 0.1; done; await lifted`)),
			"--fault", "pause:worker-0,for=3s,on=up", "-d")
		f.until("the pause to end", func() bool { return len(f.events("frozen", "FaultLifted")) == 1 })
		f.mark("lifted")
		f.run(0, "wait", "frozen")
	})
}

func TestAPausedReplicaCanStillBeStopped(t *testing.T) {
	test := func(f *fixture) {
		id := f.detach(job("frozen", role("Worker", 1, "echo up; idle")), "--fault", "pause:worker-0,on=up")
		f.until("the pause", func() bool { return len(f.events(id, "FaultInjected")) == 1 })
		f.ok("down", id)
		f.equal("exit codes", f.status(id).replica("worker-0").exitCodes(), []int{143})
	}
	onContainers(t, test)
	t.Run("process", func(t *testing.T) { test(onProcess(t)) })
}

func TestPartitionCutsAReplicaOffAndLetsItBack(t *testing.T) {
	onContainers(t, func(f *fixture) {
		f.up(0, job("split",
			role("PS", 1, "mkdir /tmp/www; echo pong >/tmp/www/ping; httpd -p 2222 -h /tmp/www; idle"),
			role("Worker", 1, `ping() { timeout 1 wget -q -O /dev/null http://split-ps-0:2222/ping; }
				until ping; do sleep 0.1; done; echo reached
				while ping; do sleep 0.1; done; echo cut
				until ping; do sleep 0.1; done; echo back`)),
			"--fault", "partition:worker-0,for=3s,on=reached")
		f.equal("lifts", len(f.events("split", "FaultLifted")), 1)
	})
}

func TestDelayAndAFaultThatNeverFires(t *testing.T) {
	f := onProcess(t)
	r := f.up(0, job("tardy", role("Worker", 2, "mark $REPLICA; await worker-1")), "--fault", "delay:worker-1,for=2s", "--fault", "kill:worker-0,on=absent")
	f.contains(r.stderr, "worker-1 starts 2s late", "worker-0 never got its --fault kill")
	s := f.status("tardy")
	if gap := s.replica("worker-1").Attempts[0].StartedAt.Sub(s.replica("worker-0").Attempts[0].StartedAt); gap.Seconds() < 2 {
		f.Errorf("worker-1 started only %s after worker-0", gap)
	}
}

func TestAFaultThatCannotBeDoneIsRefusedBeforeTheStart(t *testing.T) {
	f := onProcess(t)
	for fault, want := range map[string]string{"partition:worker-0": "can't do a partition", "kill:worker-7": "no replica", "melt:worker-0": "not an action"} {
		f.contains(f.up(2, job("spared", role("Worker", 1, "true")), "--fault", fault).stderr, want)
	}
	f.equal("runs", f.ps("-a"), []string{})
}

func TestTensorFlowResumesFromItsCheckpointAfterAKill(t *testing.T) {
	f := onDocker(t)
	f.upExample("tensorflow-multiworker/resumable.yaml", f.condaPrefix(tensorFlowVariable), "--restart-gang", "--fault", "kill:worker-1,on=step 20")
	s := f.status("tensorflow-resumable")
	f.equal("the first failure", s.FirstFailure, &failure{Replica: "worker-1", Container: "tensorflow", Attempt: 1, ExitCode: 137, Reason: "Error"})
	second := f.ok("logs", "tensorflow-resumable", "worker-0", "--attempt", "2")
	f.matches(second, `(?s)resuming after [1-9]\d* steps.*step 300/300.*held-out accuracy (0\.9|1\.0)`)
	f.lacks(second, "step 10/300")
}
