package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyTheFailedIndexRestarts(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		scratch := corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
		f.up(0, job("flaky", role("Worker", 3, `case $INDEX in
			0) await recovered ;;
			1) if first tried; then echo checkpoint >/scratch/saved; echo crashing; exit 7; fi
			   cat /scratch/saved; mark recovered ;;
			esac`).restart("OnFailure").mount(scratch, "/scratch"),
		).set("spec.successPolicy", "AllWorkers"))

		s := f.status("flaky")
		for name, want := range map[string][]int{"worker-0": {0}, "worker-1": {7, 0}, "worker-2": {0}} {
			f.equal(name+"'s exit codes", s.replica(name).exitCodes(), want)
		}
		f.equal("counts", s.ReplicaStatuses, map[string]counts{"Worker": {Succeeded: 3}})
		f.equal("the first failure", s.FirstFailure, &failure{Replica: "worker-1", Container: "tensorflow", Attempt: 1, ExitCode: 7, Reason: "Error"})
		f.equal("attempt 1", f.ok("logs", "flaky", "worker-1", "--attempt", "1"), "crashing\n")
		f.equal("attempt 2", f.ok("logs", "flaky", "worker-1", "--attempt", "2"), "checkpoint\n")
		f.equal("both attempts", f.ok("logs", "flaky", "worker-1"), "crashing\ncheckpoint\n")
		f.matches(f.ok("status", "flaky"), `(?s)worker-1 [^\n]* 7 +Error.* 2 [^\n]* 0 +Completed.*worker-2`)
	})
}

func TestBackoffLimit(t *testing.T) {
	onBoth(t, func(f *fixture) {
		r := f.up(1, job("doomed", role("Worker", 1, "echo trying; exit 5").restart("OnFailure")).set("spec.runPolicy.backoffLimit", 2))
		f.contains(r.stdout, "backoff limit")
		s := f.status("doomed")
		f.equal("the reason", s.Reason, "BackoffLimitExceeded")
		f.equal("exit codes", s.replica("worker-0").exitCodes(), []int{5, 5})
		f.equal("the log", f.ok("logs", "doomed", "worker-0"), "trying\ntrying\n")
	})
}

func TestExitCodePolicyRetriesOnlySignals(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.up(1, job("picky", role("Worker", 1, "first tried && exit 130; exit 1").restart("ExitCode")))
		s := f.status("picky")
		f.equal("the reason", s.Reason, "ReplicaFailed")
		f.equal("exit codes", s.replica("worker-0").exitCodes(), []int{130, 1})
	})
}

func TestDeadline(t *testing.T) {
	onBoth(t, func(f *fixture) {
		r := f.up(1, job("late", role("Worker", 1, "idle")).set("spec.runPolicy.activeDeadlineSeconds", 2))
		f.contains(r.stdout, "deadline")
		s := f.status("late")
		f.equal("the reason", s.Reason, "DeadlineExceeded")
		f.equal("phases", s.phases(), map[string]string{"worker-0": "Stopped"})
		f.equal("the first failure", s.FirstFailure, (*failure)(nil))
	})
}
