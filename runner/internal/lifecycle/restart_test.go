package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/fault"
	"github.com/tfrun/tfrun/store"
)

func TestOnFailureRestartsOnlyTheFailedIndex(t *testing.T) {
	w := running(t, "", role("Worker", 3, "OnFailure"))
	w.exit("worker-2", 0).exit("worker-1", 1).settle().want("Running worker-0=Running/1 worker-1=Running/2 worker-2=Succeeded/1")
	if got := w.conditions(); got != "Created=True Running=True" {
		t.Errorf("conditions %s", got)
	}
	w.exit("worker-0", 0).settle().wantFirstFailure("worker-1/tensorflow#1 1 Error")
}

func TestBackoffDoublesUpToItsCapAndResets(t *testing.T) {
	w := running(t, "", role("Worker", 1, "OnFailure"))
	w.exit("worker-0", 1).settle()
	for _, delay := range []time.Duration{1, 2, 4, 8, 16, 30, 30} {
		w.exit("worker-0", 1).settle().wait(delay*time.Second-1).wantLive(false, "worker-0")
		if w.record.Run.Phase != store.Restarting {
			t.Fatalf("the run is %s", w.record.Run.Phase)
		}
		w.wait(1).wantLive(true, "worker-0")
	}
	w.wait(backoffReset).exit("worker-0", 1).settle().wantLive(true, "worker-0")
	if len(w.containers) != 1 {
		t.Errorf("old attempts are still there: %v", w.containers)
	}
}

func TestBackoffLimit(t *testing.T) {
	for _, c := range []struct {
		policy          string
		limit, attempts int
	}{
		{"OnFailure", 0, 1}, {"OnFailure", 1, 1}, {"OnFailure", 2, 2}, {"OnFailure", 4, 4},
		{"ExitCode", 0, 1}, {"ExitCode", 1, 2}, {"ExitCode", 3, 4},
	} {
		w := running(t, fmt.Sprintf("runPolicy: {backoffLimit: %d}", c.limit), role("Worker", 1, c.policy))
		for w.live("worker-0") != "" {
			w.exit("worker-0", 137).settle().wait(time.Minute)
		}
		w.want(fmt.Sprintf("Failed(BackoffLimitExceeded) worker-0=Failed/%d", c.attempts))
	}
}

func TestTheLimitIsJobWideButForgetsReplicasThatSucceeded(t *testing.T) {
	start := func() *world {
		return running(t, "runPolicy: {backoffLimit: 2}", role("Worker", 2, "OnFailure")).exit("worker-1", 1).settle()
	}
	start().exit("worker-0", 1).settle().want("Failed(BackoffLimitExceeded) worker-0=Failed/1 worker-1=Running/2")
	start().exit("worker-1", 0).exit("worker-0", 1).settle().want("Running worker-0=Running/2 worker-1=Succeeded/2")
}

func TestExitCodeDrawsItsLineAt128(t *testing.T) {
	w := running(t, "", role("Worker", 1, "ExitCode"))
	w.exit("worker-0", 128).step()
	if got := w.conditions(); got != "Created=True Restarting=True" {
		t.Errorf("conditions %s", got)
	}
	w.settle().want("Running worker-0=Running/2").exit("worker-0", 127).settle().want("Failed(ReplicaFailed) worker-0=Failed/2")
	if message := w.record.Run.Verdict.Message; !strings.Contains(message, "is failing because") || w.record.Replicas[0].Scratch != 1 {
		t.Errorf("message %q, scratch %d", message, w.record.Replicas[0].Scratch)
	}
}

func TestAlwaysRestartsASuccess(t *testing.T) {
	running(t, "", role("PS", 1, "Always"), role("Worker", 1, "Never")).exit("ps-0", 0).settle().
		want("Running ps-0=Running/2 worker-0=Running/1").wantFirstFailure("none")
}

func TestRestartGangBeginsEveryIndexAnewAndCountsOnce(t *testing.T) {
	w := queued(t, "runPolicy: {backoffLimit: 2}", role("PS", 1, "Never"), role("Worker", 3, "OnFailure"))
	w.job.RestartGang = true
	w.admit().settle().exit("worker-2", 0).exit("worker-1", 1).exit("ps-0", 1).settle().wantLive(false, "worker-1")
	w.wait(shortGrace).want("Running ps-0=Running/2 worker-0=Running/2 worker-1=Running/2 worker-2=Running/2")
}

const twoInits = "initContainers: [{name: a, image: i}, {name: b, image: i}]"

func TestInitContainersRunInOrder(t *testing.T) {
	w := running(t, "", role("Worker", 1, "Never", twoInits)).wantLive(true, "worker-0/a").wantLive(false, "worker-0/b", "worker-0")
	w.exit("worker-0/a", 0).settle().want("Starting worker-0=Pending/0")
	w.exit("worker-0/b", 0).settle().want("Running worker-0=Running/1")
}

func TestAFailedInitContainer(t *testing.T) {
	fail := func(policy string) *world {
		w := running(t, "", role("Worker", 1, policy, twoInits)).exit("worker-0/a", 0).settle().exit("worker-0/b", 1).settle()
		return w.wantFirstFailure("worker-0/b#1 1 Error")
	}
	fail("Never").want("Failed(ReplicaFailed) worker-0=Failed/0")
	fail("OnFailure").exit("worker-0/b", 0).settle().wantLive(true, "worker-0")
	w := fail("ExitCode").exit("worker-0/a", 0).settle().exit("worker-0/b", 0).settle().want("Running worker-0=Running/1")
	if name := w.live("worker-0"); !strings.HasSuffix(name, "-tensorflow-1") {
		t.Errorf("the main container's first start is %s", name)
	}
}

func TestNativeSidecarsRestartAndStopLastInReverse(t *testing.T) {
	w := running(t, "", role("Worker", 1, "Never", "initContainers: [{name: a, image: i, restartPolicy: Always}, {name: b, image: i, restartPolicy: Always}]"))
	w.exit("worker-0/a", 1).settle().wantLive(true, "worker-0/a", "worker-0/b", "worker-0").wantFirstFailure("none")
	want := []string{w.live("worker-0"), w.live("worker-0/b"), w.live("worker-0/a")}
	w.seen.Desire.Cancel = &store.Cancel{}
	for i, who := range []string{"worker-0", "worker-0/b", "worker-0/a"} {
		if w.settle(); !slices.Equal(w.signalled, want[:i+1]) {
			t.Fatalf("signalled %v, want %v", w.signalled, want[:i+1])
		}
		w.wantLive(true, "worker-0/_pod").exit(who, 0)
	}
	if w.settle().record.Run.Live() {
		t.Error("the run is still live")
	}
}

func TestAPlainSidecarCannotHideTheOutcomeButItsFailureCounts(t *testing.T) {
	pod := role("Worker", 1, "Never", "containers: [{name: tensorflow, image: i}, {name: side, image: i}]")
	running(t, "", pod).exit("worker-0", 0).settle().want("Succeeded(Completed) worker-0=Succeeded/1")
	running(t, "", pod).exit("worker-0/side", 2).settle().want("Running worker-0=Running/1").
		exit("worker-0", 0).settle().want("Failed(ReplicaFailed) worker-0=Failed/1").wantFirstFailure("worker-0/side#1 2 Error")
}

func TestAFailedProbeStopsTheContainerAndThePolicyApplies(t *testing.T) {
	for policy, want := range map[string]string{"Never": "Failed(ReplicaFailed) worker-0=Failed/1", "OnFailure": "Running worker-0=Running/2"} {
		w := running(t, "", role("Worker", 1, policy))
		w.seen.Health[w.live("worker-0")] = Health{Reason: "Unhealthy", GraceSeconds: new(int64(3))}
		w.settle().wait(3 * time.Second).want(want).wantFirstFailure("worker-0/tensorflow#1 137 Unhealthy")
	}
}

// pyTorch has a Master and a Worker. Master is more of the former's pod.
func pyTorch(t *testing.T, policy, master string) *world {
	role := "{replicas: 1, restartPolicy: " + policy + ", template: {spec: {containers: [{name: pytorch, image: i}], %s}}}"
	return queuedManifest(t, fmt.Sprintf("{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: j}, spec: {runPolicy: {backoffLimit: 2}, "+
		"pytorchReplicaSpecs: {Master: "+role+", Worker: "+role+"}}}", master, ""))
}

func TestWorkersWaitWhileTheirMasterIsMadeAnew(t *testing.T) {
	w := pyTorch(t, "ExitCode", "initContainers: [{name: a, image: i}]").admit().settle()
	w.exit("master-0/a", 1).settle().exit("master-0/a", 1).settle().wantLive(false, "worker-0")
	w.wait(time.Second).exit("master-0/a", 0).settle().want("Running master-0=Running/1 worker-0=Running/1")
}

func TestDrainDoesNotWaitForAWorkerThatCanNeverStart(t *testing.T) {
	w := pyTorch(t, "Never", "")
	w.job.Drain = time.Hour
	w.admit().step()
	w.step()
	w.exit("master-0", 0).settle().want("Succeeded(Completed) master-0=Succeeded/1 worker-0=Stopped/0")
}

func TestAnEvictedPyTorchWorkerComesBackUncounted(t *testing.T) {
	w := pyTorch(t, "OnFailure", "")
	w.job.Faults, w.seen.Injections = []fault.Fault{{Action: fault.Evict, Replica: "worker-0"}}, make([]Injection, 1)
	w.record = Submit(w.job, "1r", w.now).Record
	w.admit().settle().exit("worker-0", 143).settle().exit("worker-0", 1).wait(0).wait(time.Minute).want("Running master-0=Running/1 worker-0=Running/3")
}

func TestOnlyASlowPreStopHookPutsTheKillOff(t *testing.T) {
	for hook, kill := range map[time.Duration]time.Duration{time.Second: 10 * time.Second, 9 * time.Second: 11 * time.Second} {
		w := running(t, "", role("Worker", 1, "Never", "terminationGracePeriodSeconds: 10", "containers: [{name: tensorflow, image: i, lifecycle: {preStop: {sleep: {seconds: 1}}}}]"))
		w.seen.Desire.Cancel = &store.Cancel{}
		w.settle().seen.Health[w.live("worker-0")] = Health{PreStopEnded: w.now.Add(hook)}
		w.wait(kill-1).wantLive(true, "worker-0").wait(1).wantLive(false, "worker-0")
	}
}
