package lifecycle

import (
	"testing"
	"time"

	"github.com/tfrun/tfrun/store"
)

func TestSuspendFreesAllAndResumeBeginsEveryIndexAnew(t *testing.T) {
	w := running(t, "", role("Worker", 2, "Never")).exit("worker-1", 0).settle()
	w.seen.Desire.Suspend = true
	w.settle().exit("worker-0", 0).settle().want("Suspended worker-0=Pending/1 worker-1=Pending/1")
	if got := w.conditions(); got != "Created=True Running=False Suspended=True" || w.record.Run.Admitted {
		t.Errorf("conditions %s, admitted %t", got, w.record.Run.Admitted)
	}
	w.seen.Desire.Suspend = false
	w.settle().want("Queued worker-0=Pending/1 worker-1=Pending/1")
	w.admit().settle().want("Running worker-0=Running/2 worker-1=Running/2").wantFirstFailure("none")
}

func TestAPreemptionAppliesToOneAdmission(t *testing.T) {
	w := running(t, "runPolicy: {backoffLimit: 0}", role("Worker", 1, "Never"))
	w.seen.Desire.Preempt = &store.Preempt{By: "big", Admission: w.record.Run.AdmittedAt}
	w.settle().wait(usualGrace).want("Queued worker-0=Pending/1")
	w.admit().wait(0).wait(time.Hour).exit("worker-0", 0).settle().want("Succeeded(Completed) worker-0=Succeeded/2")
}

func TestQueueTimeoutNeedsARefusalFirst(t *testing.T) {
	w := queued(t, "", role("Worker", 1, "Never"))
	w.job.QueueTimeout = new(time.Duration(0))
	w.settle().want("Queued worker-0=Pending/0")
	w.record = Wait(w.job, w.record, store.Wait{Position: 1}, w.now).Record
	if w.settle().want("Cancelled(QueueTimeout) worker-0=Stopped/0"); w.record.Run.Verdict.ExitCode != 75 {
		t.Errorf("exit code %d", w.record.Run.Verdict.ExitCode)
	}
}

func TestAnEphemeralRunGivesAtMostFiveSeconds(t *testing.T) {
	w := queued(t, "", role("Worker", 1, "Never", "terminationGracePeriodSeconds: 600"))
	w.job.Ephemeral = true
	w.admit().settle().seen.Desire.Cancel = &store.Cancel{Reason: "Cancelled"}
	w.settle().wait(5 * time.Second).want("Cancelled(Cancelled) worker-0=Stopped/1")
}

func lostNode(t *testing.T) *world {
	w := queued(t, "", role("Worker", 2, "OnFailure")).admit("a", "b").settle()
	w.silent = map[string]bool{"b": true}
	return w.wait(time.Minute).want("Running worker-0=Running/1 worker-1=Unknown/1")
}

func TestANodeThatComesBackCarriesOn(t *testing.T) {
	w := lostNode(t)
	w.silent = nil
	w.settle().want("Running worker-0=Running/1 worker-1=Running/1")
}

func TestALostNodeKeepsItsHoldingsUntilItIsCleaned(t *testing.T) {
	w := lostNode(t)
	w.seen.Breakdown, w.seen.GivenUp = &Breakdown{Reason: "NodeLost"}, map[string]bool{"b": true}
	w.settle().wait(shortGrace).want("Failed(NodeLost) worker-0=Stopped/1 worker-1=Unknown/1")
	if run := w.record.Run; !run.Finished || !run.Admitted || len(run.Released) != 1 {
		t.Fatalf("%+v", run)
	}
	w.silent, w.seen.GivenUp = nil, nil
	w.settle().wait(shortGrace).want("Failed(NodeLost) worker-0=Stopped/1 worker-1=Stopped/1")
	if w.record.Run.Live() || len(w.containers) > 0 {
		t.Errorf("left %v", w.containers)
	}
}

func TestForceGivesUpOnALostNode(t *testing.T) {
	w := lostNode(t)
	w.seen.Desire.Cancel, w.seen.GivenUp = &store.Cancel{KillAt: w.now, Abandon: true}, map[string]bool{"b": true}
	if run := w.settle().record.Run; run.Live() || !run.Abandoned {
		t.Errorf("%+v", run)
	}
}
