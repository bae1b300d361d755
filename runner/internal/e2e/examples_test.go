package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
)

const tensorFlowVariable = "TFRUN_TEST_TENSORFLOW"

// converged checks an example's log for a loss that fell, and a good accuracy.
func (f *fixture) converged(job, replica string) {
	f.Helper()
	log := f.ok("logs", job, replica)
	losses := regexp.MustCompile(`(?:epoch|step) .* loss ([\d.]+)`).FindAllStringSubmatch(log, -1)
	if len(losses) < 2 || decode[float64](f, losses[len(losses)-1][1]) >= decode[float64](f, losses[0][1]) {
		f.Errorf("the loss did not fall:\n%s", log)
	}
	if decode[float64](f, f.matches(log, `held-out accuracy ([\d.]+)`)[0]) < 0.9 {
		f.Errorf("the accuracy is poor:\n%s", log)
	}
}

func TestTensorFlowParameterServer(t *testing.T) {
	f := onDocker(t)
	f.upExample("tensorflow-ps/tfjob.yaml", f.condaPrefix(tensorFlowVariable))
	f.nothingLeft()
	f.converged("tensorflow-ps", "chief-0")
	f.equal("phases", f.status("tensorflow-ps").phases(),
		map[string]string{"chief-0": "Succeeded", "ps-0": "Stopped", "worker-0": "Stopped", "worker-1": "Stopped"})
}

func TestTensorFlowMultiWorker(t *testing.T) {
	f := onDocker(t)
	r := f.upExample("tensorflow-multiworker/tfjob.yaml", f.condaPrefix(tensorFlowVariable))
	f.nothingLeft()
	f.converged("tensorflow-multiworker", "worker-0")
	f.contains(r.stdout, "worker-1 | training with 2 replicas in sync")
}

var quickstartBinary = sync.OnceValues(func() (string, error) { return build("examples/quickstart", false) })

func TestQuickstart(t *testing.T) {
	onBoth(t, func(f *fixture) {
		trainer, err := quickstartBinary()
		f.must(err)
		f.must(os.Link(trainer, f.path("bin/quickstart")))
		example := filepath.Join(repository, "examples/quickstart")
		if f.host != nil {
			f.docker("build", "--tag", "tfrun-quickstart:local", "--file", filepath.Join(example, "Dockerfile"), f.path("bin"))
		}

		r := f.run(0, "up", filepath.Join(example, "tfjob.yaml"))
		f.lacks(r.stderr, "warning")
		f.converged("quickstart", "worker-0")
		s := f.status("quickstart")
		f.equal("the servers", []string{s.replica("ps-0").Phase, s.replica("ps-1").Phase}, []string{"Stopped", "Stopped"})
	})
}
