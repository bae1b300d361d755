//go:build linux

package containerd

import (
	"flag"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == HelperCommand {
		os.Exit(RunHelper(os.Args[2:]))
	}
	if len(os.Args) > 1 && os.Args[1] == victimCommand {
		os.Exit(runVictim(os.Args[2:]))
	}
	// These tests wait more than they compute, and each helper's exit would wait a second for the race detector.
	_ = flag.Set("test.parallel", "6")
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(testhost.MainInContainerd(m))
}

func TestContract(t *testing.T) {
	enginetest.Run(t, subject(t, t.TempDir()))
	f := alone(t)
	f.Until("the shims to end", func() bool { return f.shell("pgrep containerd-shim || true") == "" })
	f.Equal("what is left on the host", f.shell(testhost.ContainerdInventory), "")
}

func endpoint() Endpoint { return FindEndpoint(os.Getenv("CONTAINERD_NAMESPACE")) }

func subject(t *testing.T, dir string) enginetest.Subject {
	testhost.InContainerd(t)
	return enginetest.Subject{Image: testhost.Busybox, Open: func(t *testing.T) engine.Engine { return open(t, endpoint(), dir) }}
}

func open(t *testing.T, ep Endpoint, dir string) *handle {
	t.Helper()
	e, err := Open(ep, dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e.(*handle)
}

// fixture is one run on the test host.
type fixture struct {
	*enginetest.Fixture
	dir string
}

func alone(t *testing.T) fixture {
	dir := t.TempDir()
	return fixture{enginetest.NewFixture(t, subject(t, dir)), dir}
}

func inParallel(t *testing.T) fixture {
	t.Parallel()
	return alone(t)
}

func shell(t *testing.T, stdin io.Reader, script string) string {
	t.Helper()
	testhost.InContainerd(t)
	var stderr strings.Builder
	cmd := exec.Command("sh", "-ec", script)
	cmd.Stdin, cmd.Stderr = stdin, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (f fixture) shell(script string) string {
	f.Helper()
	return shell(f.T, nil, script)
}

// importImage adds an image as a user does, and gives its id.
func (f fixture) importImage(tag string, config ocispec.ImageConfig, layers ...map[string]string) string {
	f.Helper()
	archive, err := testhost.BusyboxArchive(tag, config, layers...)
	f.Must(err)
	shell(f.T, archive, "ctr images import --no-unpack -")
	return f.image(tag).ID
}

func (f fixture) image(ref string) engine.Image {
	f.Helper()
	image, err := f.Engine.Image(f.Ctx, ref)
	f.Must(err)
	return image
}

// exec runs a script in a container, and gives its output whatever its exit code.
func (f fixture) exec(c engine.Container, script string) string {
	f.Helper()
	var out strings.Builder
	_, err := f.Engine.Exec(f.Ctx, c.ID.Name(), engine.Command{Args: []string{"sh", "-c", "exec 2>&1; " + script}, Stdout: &out})
	f.Must(err)
	return strings.TrimSpace(out.String())
}

// leftovers lists what the host has of the run.
func (f fixture) leftovers() []string {
	f.Helper()
	return slices.DeleteFunc(strings.Split(f.shell(testhost.ContainerdInventory), "\n"), func(line string) bool {
		return !strings.Contains(line, f.RunID) && !strings.Contains(line, bridgeName(f.RunID))
	})
}

func (f fixture) removesAll() {
	f.Helper()
	f.Must(open(f.T, endpoint(), f.dir).RemoveRun(f.Ctx, f.RunID))
	// A shim ends just after its task's deletion.
	f.Until("the run's processes to end", func() bool { return f.shell("pgrep -f '["+f.RunID[:1]+"]"+f.RunID[1:]+"' || true") == "" })
	f.Equal("what is left", f.leftovers(), []string{})
	f.Equal("files that are left", f.shell("ls -A "+f.dir), "")
}

func wantError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got the error %v, want one that says %q", err, phrase)
		}
	}
}

func TestInfoNamesCauseAndFix(t *testing.T) {
	stale := filepath.Join(t.TempDir(), "stale")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: stale})
	if err != nil {
		t.Fatal(err)
	}
	listener.SetUnlinkOnClose(false)
	_ = listener.Close()
	for address, fix := range map[string]string{stale: "nothing listens", stale + "-absent": "CONTAINERD_ADDRESS"} {
		_, err := open(t, Endpoint{Address: address, Namespace: "default"}, "").Info(t.Context())
		wantError(t, err, engine.ErrUnreachable.Error(), address, fix)
	}
	_, err = Open(Endpoint{Address: stale, Namespace: "no good"}, "")
	wantError(t, err, "--containerd-namespace", "no good")
}

func TestFindEndpoint(t *testing.T) {
	t.Setenv("CONTAINERD_ADDRESS", "unix:///some/socket")
	t.Setenv("CNI_PATH", "/one::/two")
	t.Setenv("DOCKER_CONFIG", "/logins")
	(&enginetest.Fixture{T: t}).Equal("the endpoint", FindEndpoint(""),
		Endpoint{Address: "/some/socket", Namespace: "default", PluginDirs: []string{"/one", "/two"}, ConfigDir: "/logins"})
}
