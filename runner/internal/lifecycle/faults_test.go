package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/fault"
	"github.com/tfrun/tfrun/store"
)

func faulty(t *testing.T, policy, text string) *world {
	f, err := fault.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	w := queued(t, "", role("Worker", 2, policy))
	w.job.Faults, w.seen.Injections = []fault.Fault{f}, make([]Injection, 1)
	w.record = Submit(w.job, "1r", w.now).Record
	return w.admit().settle()
}

func (w *world) count(reason string) int {
	return len(slices.DeleteFunc(slices.Clone(w.events), func(e store.Event) bool { return e.Reason != reason }))
}

func TestAKillFiresOnce(t *testing.T) {
	w := faulty(t, "OnFailure", "kill:worker-1,after=3s,on=step").wait(time.Hour)
	w.seen.Injections[0].Matched = true
	w.settle().wait(3*time.Second - 1).want("Running worker-0=Running/1 worker-1=Running/1")
	w.wait(1).wait(time.Hour).want("Running worker-0=Running/1 worker-1=Running/2").wantFirstFailure("worker-1/tensorflow#1 137 Error")
}

func TestAnEvictionFailsATFJobWhateverItsPolicyAndExitCode(t *testing.T) {
	for _, policy := range []string{"Never", "OnFailure", "ExitCode"} {
		w := faulty(t, policy, "evict:worker-1").wait(usualGrace-time.Second).exit("worker-1", 0).settle()
		w.want("Failed(ReplicaFailed) worker-0=Stopped/1 worker-1=Failed/1").wantFirstFailure("worker-1/tensorflow#1 0 " + ReasonEvicted)
		if got := w.record.Run.Verdict.Message; got != "TFJob default/j has failed because 1 Worker replica(s) failed." {
			t.Error(got)
		}
	}
}

func TestAnOOMThatCannotBeCausedIsSimulated(t *testing.T) {
	w := faulty(t, "Never", "oom:worker-0").wantLive(true, "worker-0")
	w.seen.Injections[0].Impossible = "why"
	if w.settle().wantFirstFailure("worker-0/tensorflow#1 137 Error"); w.count("FaultInjected") != 2 {
		t.Errorf("%+v", w.events)
	}
}

func TestAnOOMFaultNeedsNoNoticeFromTheEngine(t *testing.T) {
	for code, want := range map[int]string{137: "137 OOMKilled", 1: "1 Error"} {
		faulty(t, "Never", "oom:worker-0").exit("worker-0", code).settle().wantFirstFailure("worker-0/tensorflow#1 " + want)
	}
	faulty(t, "Never", "oom:worker-0,after=1h").exit("worker-0", 137).settle().wantFirstFailure("worker-0/tensorflow#1 137 Error")
}

func TestAPauseIsLiftedInTimeOrForAStop(t *testing.T) {
	for _, end := range []func(*world){
		func(w *world) { w.now = w.now.Add(time.Second) },
		func(w *world) { w.seen.Desire.Cancel = &store.Cancel{} },
	} {
		w := faulty(t, "Never", "pause:worker-0,for=5s").wait(4 * time.Second)
		if !w.injected {
			t.Fatal("it isn't paused")
		}
		if end(w); w.settle().injected || !w.record.Run.Faults[0].Over {
			t.Error("it is still paused")
		}
	}
}

func TestADelayHoldsOneReplicaBack(t *testing.T) {
	w := faulty(t, "Never", "delay:worker-1,for=9s").wait(9*time.Second - 1).want("Running worker-0=Running/1 worker-1=Pending/0")
	w.wait(1).want("Running worker-0=Running/1 worker-1=Running/1")
}

func TestAFaultThatNeverFiredIsReported(t *testing.T) {
	if w := faulty(t, "Never", "kill:worker-1,on=never").exit("worker-0", 0).settle(); w.count("FaultMissed") != 1 {
		t.Errorf("%+v", w.events)
	}
}
