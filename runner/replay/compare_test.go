package replay

import (
	"testing"

	"github.com/tfrun/tfrun/runner"
)

func TestSameFailure(t *testing.T) {
	for _, c := range []struct {
		recorded, replica, container, reason string
		code                                 int
		fit, want                            bool
	}{
		{"cascade", "worker-2", "tensorflow", "Error", 1, false, true},
		{"cascade", "worker-1", "tensorflow", "Error", 1, false, false},
		{"cascade", "worker-2", "sidecar", "Error", 1, false, false},
		{"oom", "worker-0", "tensorflow", "Error", 137, false, true},
		{"oom", "worker-0", "tensorflow", "Error", 137, true, false},
		{"oom", "worker-0", "tensorflow", "Error", 1, false, false},
		{"exitcode-backoff0", "worker-0", "tensorflow", "OOMKilled", 137, false, false},
		{"exitcode-init-fails", "worker-0", "prepare", "Error", 9, false, true},
		{"pod-deleted", "worker-1", "tensorflow", "EvictionByEvictionAPI", 137, false, true},
		{"pod-deleted", "worker-1", "tensorflow", "Error", 137, false, false},
	} {
		incident := open(t, recorded+"/"+c.recorded)
		rerun, err := incident.Rerun(runner.Request{Fit: c.fit}, true)
		must(t, err)
		local := &Failure{Replica: c.replica, Container: c.container, Reason: c.reason, ExitCode: &c.code}
		equal(t, "that "+brief(local)+" is the failure of "+c.recorded, rerun.sameFailure(incident.Report.FirstFailure, local), c.want)
	}
}

func TestMissingConfigMapIsReproducedOnlyIfTheSame(t *testing.T) {
	rerun, err := newCluster(1, "Never", 0).pod(0, waiting("CreateContainerConfigError", `configmap "settings" not found`)).open(t).Rerun(runner.Request{}, false)
	must(t, err)
	comparison, err := rerun.Refused(badInput(`the ConfigMap "settings" is not in the input`))
	must(t, err)
	equal(t, "the result", comparison.Result, Reproduced)
	_, err = rerun.Refused(badInput(`the Secret "keys" is not in the input`))
	equal(t, "the exit code for another", runner.ExitCode(err), 2)
}
