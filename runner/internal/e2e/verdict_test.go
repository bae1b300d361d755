package e2e

import (
	"strings"
	"testing"
)

func TestSuccessStopsTheRest(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		r := f.up(0, job("mnist",
			role("Chief", 1, "await ps-0; await worker-0; await worker-1; echo trained"),
			role("PS", 1, "trap '' TERM; mark $REPLICA; idle"),
			role("Worker", 2, "mark $REPLICA; idle"),
		), "-o", "json")
		f.nothingLeft()

		f.contains(r.stderr, "chief-0  | trained\n")
		o := decode[object](f, r.stdout)
		f.equal("what up and status print", o, f.get("mnist"))
		f.equal("the object", []string{o.APIVersion, o.Kind, o.Metadata.Namespace, o.Metadata.Name}, []string{"kubeflow.org/v1", "TFJob", "default", "mnist"})
		s := o.Status
		f.equal("the verdict", []any{s.Phase, s.ExitCode, s.Holding}, []any{"Succeeded", new(0), false})
		f.equal("the Succeeded condition", conditionOf(s.Conditions, "Succeeded").Status, "True")
		f.equal("phases", s.phases(), map[string]string{"chief-0": "Succeeded", "ps-0": "Stopped", "worker-0": "Stopped", "worker-1": "Stopped"})
		f.equal("counts", s.ReplicaStatuses, map[string]counts{"Chief": {Succeeded: 1}, "PS": {Succeeded: 1}, "Worker": {Succeeded: 2}})
		f.equal("the first failure", s.FirstFailure, (*failure)(nil))
		f.equal("the exit of a PS that ignores SIGTERM", s.replica("ps-0").exitCodes(), []int{137})
	})
}

func TestFailureNamesTheReplica(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		r := f.up(1, job("mnist",
			role("PS", 1, "mark $REPLICA; idle"),
			role("Worker", 3, `mark $REPLICA; [ $INDEX = 1 ] || idle
				await ps-0; await worker-0; await worker-2; echo "loss is NaN" >&2; exit 3`),
		))
		f.nothingLeft()

		s := f.status("mnist")
		f.equal("the verdict", []any{s.Phase, s.Reason, s.ExitCode}, []any{"Failed", "ReplicaFailed", new(1)})
		f.equal("the first failure", s.FirstFailure, &failure{Replica: "worker-1", Container: "tensorflow", Attempt: 1, ExitCode: 3, Reason: "Error"})
		f.equal("phases", s.phases(), map[string]string{"ps-0": "Stopped", "worker-0": "Stopped", "worker-1": "Failed", "worker-2": "Stopped"})
		f.equal("counts", s.ReplicaStatuses, map[string]counts{"PS": {Active: 1}, "Worker": {Active: 2, Failed: 1}})
		f.equal("worker-1's log", f.ok("logs", "mnist", "Worker-1"), "loss is NaN\n")

		next := f.matches(r.stdout, `(?s)First failure: worker-1 [^\n]*code 3.*loss is NaN.*Consequences:.*worker-0 +Stopped.*Next: tfrun (.*)\n$`)
		f.equal("what the suggested command prints", f.ok(strings.Fields(next[0])...), "loss is NaN\n")
	})
}
