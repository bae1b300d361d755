package docker

import (
	"os"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func TestMain(m *testing.M) { os.Exit(testhost.Main(m)) }

func TestContract(t *testing.T) {
	enginetest.Run(t, subject(Endpoint{Host: sharedHost(t).DockerHost()}, t.TempDir()))
}

// sharedHost lets the engine read logs from their files. Over SSH, the contract tests the API's.
func sharedHost(t *testing.T) *testhost.Host {
	host := testhost.Shared(t)
	host.ShowData(t, true)
	return host
}

func subject(endpoint Endpoint, dir string) enginetest.Subject {
	return enginetest.Subject{Image: testhost.Busybox, Open: func(t *testing.T) engine.Engine { return open(t, endpoint, dir) }}
}

func open(t *testing.T, endpoint Endpoint, dir string) *Engine {
	t.Helper()
	e, err := Open(endpoint, dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e
}

// fixture is one run on a test host.
type fixture struct {
	*enginetest.Fixture
	host *testhost.Host
}

// onShared starts a parallel test on the common host.
func onShared(t *testing.T) fixture {
	t.Parallel()
	return on(t, sharedHost(t))
}

func on(t *testing.T, host *testhost.Host) fixture {
	return fixture{enginetest.NewFixture(t, subject(Endpoint{Host: host.DockerHost()}, t.TempDir())), host}
}

// reopen replaces the handle with one that remembers nothing, as a new process has.
func (f fixture) reopen() { f.Engine = open(f.T, Endpoint{Host: f.host.DockerHost()}, "") }

func (f fixture) docker(args ...string) string {
	f.Helper()
	return f.host.Docker(f.T, args...)
}

func (f fixture) inspect(c engine.Container, format string) string {
	f.Helper()
	return f.docker("inspect", "--format", format, c.ID.Name())
}

// withHolder also has the holder mount the pod's memory volumes.
func withHolder(members ...*engine.Container) engine.Container {
	holder := enginetest.WithHolder(members...)
	for _, c := range members {
		for _, m := range c.Mounts {
			if m.Volume != nil && m.Volume.Memory {
				holder.Mounts = append(holder.Mounts, m)
			}
		}
	}
	return holder
}

// leftovers lists what the daemon has of the run.
func (f fixture) leftovers() string {
	f.Helper()
	label := "--filter=label=" + engine.LabelRun + "=" + f.RunID
	return f.docker("ps", "-aq", label) + f.docker("ps", "-aq", "--filter=label="+labelHelper+"="+f.RunID) +
		f.docker("volume", "ls", "-q", "--filter=name="+f.RunID) + f.docker("network", "ls", "-q", label)
}

func wantError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got the error %v, want one that says %q", err, phrase)
		}
	}
}
