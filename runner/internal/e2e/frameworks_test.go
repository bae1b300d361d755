package e2e

import (
	"os"
	"testing"
)

// onOptionalConda skips a test unless the variable is set, even in CI. The daemon is
// the test's own, since the examples' stand-in bases differ under one tag.
func onOptionalConda(t *testing.T, variable string) (f *fixture, prefix string) {
	if os.Getenv(variable) == "" {
		t.Skip(variable + " doesn't name a conda environment")
	}
	f = onOwnDocker(t)
	return f, f.condaPrefix(variable)
}

// trainedTogether checks that a job converged, and that each replica saw the
// same losses, which those who train alone on different shards would not.
func (f *fixture) trainedTogether(job, lead string, others ...string) {
	f.Helper()
	f.converged(job, lead)
	results := func(replica string) string {
		return f.matches(f.ok("logs", job, replica), `(?s)(epoch 1/.*held-out accuracy [\d.]+)`)[0]
	}
	want := results(lead)
	s := f.status(job)
	f.Logf("after %s:\n%s", s.CompletionTime.Sub(s.StartTime), want)
	for _, replica := range others {
		f.equal(replica+"'s results", results(replica), want)
	}
}

func TestPyTorchDDP(t *testing.T) {
	f := onDocker(t)
	r := f.upExample("pytorch-ddp/pytorchjob.yaml", f.condaPrefix("TFRUN_TEST_PYTORCH"))
	f.contains(r.stdout, "worker-0 | training as rank 1 of 2")
	f.trainedTogether("pytorch-ddp", "master-0", "worker-0")
}

func TestXGBoost(t *testing.T) {
	f, prefix := onOptionalConda(t, "TFRUN_TEST_XGBOOST")
	r := f.upExample("xgboost/xgboostjob.yaml", prefix)
	f.contains(r.stdout, "worker-1 | training as rank 2 of 3, on 2730 of 8192 rows")
	f.trainedTogether("xgboost", "master-0", "worker-0", "worker-1")
}

func TestJAX(t *testing.T) {
	f, prefix := onOptionalConda(t, "TFRUN_TEST_JAX")
	r := f.upExample("jax/jaxjob.yaml", prefix)
	f.contains(r.stdout, "worker-1 | training on 4096 examples, with 2 workers")
	f.trainedTogether("jax", "worker-0", "worker-1")
}
