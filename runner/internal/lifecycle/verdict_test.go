package lifecycle

import (
	"strings"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/store"
)

func TestWorkerZeroDecidesAndThePSIsStopped(t *testing.T) {
	w := running(t, "", role("PS", 1, "Never"), role("Worker", 2, "Never"))
	w.exit("worker-1", 0).settle().want("Running ps-0=Running/1 worker-0=Running/1 worker-1=Succeeded/1")
	w.exit("worker-0", 0).settle().want("Succeeded(Completed) ps-0=Running/1 worker-0=Succeeded/1 worker-1=Succeeded/1")
	w.wait(shortGrace-1).wantLive(true, "ps-0")
	w.wait(1).want("Succeeded(Completed) ps-0=Stopped/1 worker-0=Succeeded/1 worker-1=Succeeded/1").wantFirstFailure("none")
	if got := w.conditions(); got != "Created=True Running=False Succeeded=True" || w.record.Run.Live() {
		t.Errorf("conditions %s, live %t", got, w.record.Run.Live())
	}
}

func TestAChiefOutranksTheWorkers(t *testing.T) {
	w := running(t, "successPolicy: AllWorkers", role("Chief", 1, "Never"), role("Worker", 1, "Never"))
	w.exit("worker-0", 0).settle().want("Running chief-0=Running/1 worker-0=Succeeded/1")
	w.exit("chief-0", 0).settle().want("Succeeded(Completed) chief-0=Succeeded/1 worker-0=Succeeded/1")
}

func TestAllWorkers(t *testing.T) {
	w := running(t, "successPolicy: AllWorkers", role("Worker", 2, "Never"))
	w.exit("worker-0", 0).settle().want("Running worker-0=Succeeded/1 worker-1=Running/1")
	w.exit("worker-1", 1).settle().want("Failed(ReplicaFailed) worker-0=Succeeded/1 worker-1=Failed/1")
}

func TestTheEarliestExitDecidesHoweverLateItIsSeen(t *testing.T) {
	roles := []string{role("Chief", 1, "Never"), role("Worker", 2, "Never")}
	running(t, "", roles...).exit("worker-1", 3).exit("worker-0", 1).exit("chief-0", 0).settle().
		want("Failed(ReplicaFailed) chief-0=Succeeded/1 worker-0=Failed/1 worker-1=Failed/1").wantFirstFailure("worker-1/tensorflow#1 3 Error")
	running(t, "", roles...).exit("chief-0", 0).exit("worker-0", 1).wait(0).wait(time.Minute).
		want("Succeeded(Completed) chief-0=Succeeded/1 worker-0=Failed/1 worker-1=Stopped/1").wantFirstFailure("none")
}

func TestATieIsASuccess(t *testing.T) {
	w := running(t, "", role("PS", 1, "Never"), role("Worker", 1, "Never"))
	w.end(w.live("ps-0"), engine.Status{ExitCode: 1})
	w.end(w.live("worker-0"), engine.Status{})
	w.settle().want("Succeeded(Completed) ps-0=Failed/1 worker-0=Succeeded/1")
}

func TestAnEarlierFailureThatIsReportedLaterIsStillTheFirst(t *testing.T) {
	w := running(t, "", role("Worker", 2, "Never"))
	slow, died := w.live("worker-1"), w.now
	w.exit("worker-0", 1).settle()
	w.end(slow, engine.Status{ExitCode: 137, OOMKilled: true})
	c := w.containers[slow]
	c.FinishedAt = died
	w.containers[slow] = c
	w.settle().wantFirstFailure("worker-1/tensorflow#1 137 OOMKilled")
}

func TestWhatAnExitMeans(t *testing.T) {
	for want, how := range map[string]engine.Status{
		"none":                                 {OOMKilled: true},
		"worker-0/tensorflow#1 0 Interrupted":  {Signalled: true},
		"worker-0/tensorflow#1 128 StartError": {ExitCode: 128, StartError: "no such file"},
		"worker-0/tensorflow#1 137 Error":      {ExitCode: 137},
	} {
		w := running(t, "", role("Worker", 1, "Never"))
		w.end(w.live("worker-0"), how)
		if w.settle().wantFirstFailure(want); (w.record.Run.Phase == store.Succeeded) != (want == "none") {
			t.Errorf("%s: the run is %s", want, w.record.Run.Phase)
		}
	}
}

func TestAVanishedContainerIsNotStartedAgain(t *testing.T) {
	w := running(t, "", role("Worker", 1, "Never"))
	clear(w.containers)
	w.settle().want("Failed(ReplicaFailed) worker-0=Failed/1").wantFirstFailure("worker-0/tensorflow#1 137 Interrupted")
}

func TestAnEngineRestartIsNeitherASuccessNorTheJobsFailure(t *testing.T) {
	w := running(t, "", role("Worker", 1, "OnFailure"))
	w.epoch = "later"
	w.exit("worker-0", 0).settle().want("Failed(EngineRestarted) worker-0=Stopped/1").wantFirstFailure("none")
	if code := w.record.Run.Verdict.ExitCode; code != 4 {
		t.Errorf("exit code %d", code)
	}
}

func TestTheDeadlineCountsFromAdmission(t *testing.T) {
	w := queued(t, "runPolicy: {activeDeadlineSeconds: 8}", role("Worker", 1, "Never")).wait(time.Hour).admit().settle()
	w.wait(8*time.Second - 1).want("Running worker-0=Running/1")
	w.wait(1).wait(shortGrace).want("Failed(DeadlineExceeded) worker-0=Stopped/1").wantFirstFailure("none")
}

func TestAnExitIsJudgedAgainstTheDeadlineByItsOwnTime(t *testing.T) {
	for after, want := range map[time.Duration]store.Phase{7 * time.Second: store.Succeeded, 9 * time.Second: store.Failed} {
		w := running(t, "runPolicy: {activeDeadlineSeconds: 8}", role("Worker", 1, "Never"))
		w.now = w.now.Add(after)
		if w.exit("worker-0", 0).wait(time.Hour); w.record.Run.Phase != want {
			t.Errorf("after %s: %s, want %s", after, w.record.Run.Phase, want)
		}
	}
}

func TestCancelGivesTheUsualGraceUntilItIsCutShort(t *testing.T) {
	w := running(t, "", role("Worker", 2, "Always"))
	w.seen.Desire.Cancel = &store.Cancel{Reason: "Cancelled", ExitCode: 130}
	w.settle().exit("worker-0", 0).wait(usualGrace - time.Second).want("Cancelled(Cancelled) worker-0=Stopped/1 worker-1=Running/1")
	w.seen.Desire.Cancel.KillAt = w.now
	w.settle().want("Cancelled(Cancelled) worker-0=Stopped/1 worker-1=Stopped/1")
	if last := w.record.Run.Conditions[2]; last.Type != "Failed" || last.Reason != "Cancelled" {
		t.Errorf("the last condition is %+v", last)
	}
}

func TestCancelInTheQueue(t *testing.T) {
	w := queued(t, "", role("Worker", 1, "Never"))
	w.seen.Desire.Cancel = &store.Cancel{Reason: "Cancelled"}
	if w.settle().want("Cancelled(Cancelled) worker-0=Stopped/0"); w.record.Run.Live() {
		t.Error("the run is still live")
	}
}

func TestToleratedFailuresCannotHangTheJob(t *testing.T) {
	w := running(t, "enableDynamicWorker: true", role("Worker", 2, "Never"))
	w.exit("worker-0", 1).settle().want("Running worker-0=Failed/1 worker-1=Running/1")
	w.exit("worker-1", 0).settle().want("Failed(ReplicaFailed) worker-0=Failed/1 worker-1=Succeeded/1")
}

func TestDrainKeepsThePSForTheWorkers(t *testing.T) {
	w := queued(t, "", role("PS", 1, "Never"), role("Worker", 3, "Never"))
	w.job.Drain = time.Minute
	w.admit().settle().exit("worker-0", 0).wait(0).wait(30*time.Second).exit("worker-1", 0).wait(10 * time.Second)
	if len(w.signalled) > 0 {
		t.Fatalf("signalled %v while draining", w.signalled)
	}
	w.wait(time.Minute).wait(shortGrace).want("Succeeded(Completed) ps-0=Stopped/1 worker-0=Succeeded/1 worker-1=Succeeded/1 worker-2=Stopped/1")
}

func TestNothingStartsUntilAllExistAndAFaultUndoesThem(t *testing.T) {
	w := queued(t, "", role("Worker", 3, "Never")).admit()
	for range 3 {
		w.step()
		delete(w.containers, "tfrun-1r-worker-2-tensorflow-1")
	}
	w.seen.Breakdown = &Breakdown{Reason: "EngineError"}
	w.settle().want("Failed(EngineError) worker-0=Stopped/0 worker-1=Stopped/0 worker-2=Stopped/0")
	if len(w.starts) > 0 || len(w.containers) > 0 || w.record.Run.Live() {
		t.Errorf("started %v, left %v", w.starts, w.containers)
	}
}

func TestAQuickReplicaCannotEndTheJobBeforeItsPeersStart(t *testing.T) {
	w := queued(t, "", role("Worker", 2, "Never")).admit()
	w.step()
	actions := 0
	w.drop = func() bool { actions++; return actions == 2 }
	w.step()
	w.wantLive(false, "worker-1").exit("worker-0", 0).wait(0).wait(time.Minute).want("Succeeded(Completed) worker-0=Succeeded/1 worker-1=Stopped/1")
}

func TestStraysAreRemovedAndTheRunGoesOn(t *testing.T) {
	w := running(t, "", role("Worker", 2, "Never"))
	for name, id := range map[string]engine.ID{"a": {Role: "worker", Index: 1}, "b": {Role: "worker", Index: 2}, "c": {Role: "worker", Index: -1}, "d": {Role: "ps"}} {
		w.containers[name] = engine.Status{Name: name, ID: id, State: engine.Running}
	}
	w.events = nil
	w.settle().want("Running worker-0=Running/1 worker-1=Running/1")
	for i, want := range []string{"duplicate", "out of range", "not a valid", "no role"} {
		if len(w.events) != 4 || len(w.containers) != 2 || !strings.Contains(w.events[i].Message, want) {
			t.Fatalf("want %q in event %d of %+v", want, i, w.events)
		}
	}
}

func TestAnUnchangedWaitSaysNothingNew(t *testing.T) {
	w := queued(t, "", role("Worker", 2, "Never"))
	wait := store.Wait{Position: 1, Message: "no room"}
	first := Wait(w.job, w.record, wait, w.now)
	if c := first.Record.Replicas[1].Conditions; len(first.Events) != 1 || len(c) != 1 || c[0].Status != "False" || c[0].Message != "no room" {
		t.Fatalf("events %v, conditions %v", first.Events, c)
	}
	if again := Wait(w.job, first.Record, wait, w.now.Add(time.Hour)); len(again.Events) > 0 {
		t.Errorf("said again: %v", again.Events)
	}
}
