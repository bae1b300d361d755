package e2e

import (
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// onContainerd makes t parallel, and gives it a host that has containerd and no Docker.
func onContainerd(t *testing.T) *fixture {
	t.Parallel()
	return containerdFixture(t, startContainerd(t))
}

// startContainerd checks, when t ends, that its runs have left nothing on the host.
func startContainerd(t *testing.T) *testhost.Containerd {
	host := testhost.StartContainerd(t)
	t.Cleanup(func() {
		var left string
		if !eventually(func() bool { left = host.Shell(t, nil, testhost.ContainerdInventory); return left == "" || t.Failed() }) {
			t.Errorf("left on the host:\n%s", left)
		}
	})
	return host
}

// containerdFixture names no engine and no socket, so tfrun must find them.
func containerdFixture(t *testing.T, host *testhost.Containerd) *fixture {
	f := newFixture(t, nil)
	f.containerd = host
	f.setenv("TFRUN_ENGINE=", "DOCKER_HOST=", "CONTAINERD_ADDRESS=", "CONTAINERD_NAMESPACE="+host.Namespace())
	return f
}

// sampledCases run on containerd even without TFRUN_TEST_ALL.
var sampledCases = []string{
	"command-not-found", "configmap-env-and-volume", "emptydir-survives-onfailure", "image-missing",
	"native-sidecar", "oom", "pytorch-basic", "run-as-user", "shm-default-64m", "tf-ps-worker",
}

func TestOperatorCasesOnContainerd(t *testing.T) {
	host := startContainerd(t)
	operatorCases(t, func(t *testing.T) *fixture {
		if os.Getenv("TFRUN_TEST_ALL") == "" && !slices.Contains(sampledCases, path.Base(t.Name())) {
			t.Skip("set TFRUN_TEST_ALL to run it")
		}
		return containerdFixture(t, host)
	})
}

func TestTensorFlowParameterServerOnContainerd(t *testing.T) {
	f := onContainerd(t)
	f.host = testhost.Shared(t)
	f.upExample("tensorflow-ps/tfjob.yaml", f.condaPrefix(tensorFlowVariable))
	f.converged("tensorflow-ps", "chief-0")
}

func TestContainerdJobOutlivesItsSupervisor(t *testing.T) {
	f := onContainerd(t)
	f.detectRaces()
	id := f.detach(job("orphan", role("Worker", 1, "echo before; mark ready; await orphaned; echo meanwhile; mark done")))
	f.await("ready")
	f.equal("exec", f.ok("exec", id, "worker-0", "--", "hostname"), "orphan-worker-0\n")
	f.must(syscall.Kill(f.supervisor(id), syscall.SIGKILL))
	f.mark("orphaned")
	f.await("done")
	// The run knows its own engine.
	f.setenv("CONTAINERD_NAMESPACE=another")
	f.ok("wait", id)
	f.equal("the log", f.ok("logs", id, "worker-0"), "before\nmeanwhile\n")
}

func TestContainerdWithLess(t *testing.T) {
	f := onContainerd(t)
	hello := job("hello", role("Worker", 1, "echo $TF_CONFIG"), role("PS", 1, "true"))
	f.contains(f.up(4, hello, "--containerd-namespace", "empty", "--pull", "never").stderr, testhost.Busybox)
	f.contains(f.up(2, hello, "--containerd-namespace", "no good").stderr, "--containerd-namespace")
	f.contains(f.up(4, hello, "--engine", "docker").stderr, "Docker")

	f.setenv("CNI_PATH=" + f.path("bin"))
	r := f.up(0, hello)
	f.contains(r.stderr, "host's network", "containernetworking-plugins")
	f.equal("addresses on the loopback", strings.Count(r.stdout, `"127.0.0.1:`), 2)
	f.contains(f.up(4, hello, "--network", "private").stderr, "CNI_PATH")

	f.setenv("CONTAINERD_ADDRESS=" + f.path("absent.sock"))
	f.contains(f.up(4, hello).stderr, "--engine process")
	f.contains(f.up(4, hello, "--engine", "containerd").stderr, "absent.sock", "CONTAINERD_ADDRESS")
}
