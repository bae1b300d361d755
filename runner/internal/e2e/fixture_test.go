package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// patience bounds every wait. Only a hang should reach it.
const patience = 5 * time.Minute

// fixture is one user of tfrun, with a store, a home and an environment of their own.
type fixture struct {
	*testing.T
	// host is nil on the process engine.
	host *testhost.Host
	// containerd, if set, is where tfrun runs. host is then nil, or only builds images.
	containerd *testhost.Containerd
	// dir is the working directory. It holds state/, gates/, and bin/, which is first on the PATH.
	dir    string
	binary string
	// env is all that tfrun inherits. Of two entries with one name, the later counts.
	env     []string
	started []*command
}

// onProcess makes t parallel, and gives it the process engine.
func onProcess(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, nil)
}

// onDocker makes t parallel, and gives it the daemon that the tests share.
func onDocker(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, testhost.Shared(t))
}

// onOwnDocker is onDocker for a test that disturbs its daemon, or fills it.
func onOwnDocker(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, testhost.Start(t))
}

// onBoth runs a test on each engine.
func onBoth(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	t.Run("docker", func(t *testing.T) { test(onDocker(t)) })
	t.Run("process", func(t *testing.T) { test(onProcess(t)) })
}

func newFixture(t *testing.T, host *testhost.Host) *fixture {
	f := &fixture{T: t, host: host}
	var err error
	f.binary, err = tfrunBinary()
	f.must(err)
	// The path of t.TempDir can be too long for a socket.
	f.dir, err = os.MkdirTemp("", "tfrun-e2e-")
	f.must(err)
	t.Cleanup(func() { f.must(os.RemoveAll(f.dir)) })
	t.Cleanup(f.finish)
	f.must(os.Mkdir(f.path("bin"), 0o755))
	f.must(os.Mkdir(f.path("gates"), 0o755))
	f.must(os.Chmod(f.path("gates"), 0o777)) // for replicas of any user

	f.env = []string{
		"PATH=" + f.path("bin") + ":" + os.Getenv("PATH"),
		"HOME=" + f.dir,
		"TERM=xterm",
		"GORACE=atexit_sleep_ms=0 log_path=" + f.path("race"),
		"TFRUN_STATE_DIR=" + f.path("state"),
		"TFRUN_CLAIMS_DIR=" + f.path("claims"),
		"TFRUN_ENGINE=process",
		// The machine's own engines stay out of reach.
		"DOCKER_HOST=unix://" + f.path("no-docker.sock"),
		"CONTAINERD_ADDRESS=" + f.path("no-containerd.sock"),
	}
	if host != nil {
		f.setenv("TFRUN_ENGINE=docker", "DOCKER_HOST="+host.DockerHost())
	}
	return f
}

// detectRaces is for tests that keep much of tfrun busy at once. In every test, the
// detector would double the suite's time.
func (f *fixture) detectRaces() {
	var err error
	f.binary, err = raceBinary()
	f.must(err)
}

func (f *fixture) setenv(entries ...string) { f.env = append(f.env, entries...) }

func (f *fixture) path(parts ...string) string { return filepath.Join(f.dir, filepath.Join(parts...)) }

// write makes a file in the working directory, and gives its path.
func (f *fixture) write(name, content string) string {
	f.Helper()
	path := f.path(name)
	f.must(os.MkdirAll(filepath.Dir(path), 0o755))
	f.must(os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (f *fixture) read(path string) string {
	f.Helper()
	data, err := os.ReadFile(path)
	f.must(err)
	return string(data)
}

func (f *fixture) docker(args ...string) string {
	f.Helper()
	return f.host.Docker(f.T, args...)
}

// mark opens a gate, for replicas that `await` it.
func (f *fixture) mark(gate string) { f.write("gates/"+gate, "") }

// marked says whether a gate is open.
func (f *fixture) marked(gate string) bool { return exists(f.path("gates", gate)) }

// await waits for gates that replicas `mark`.
func (f *fixture) await(gates ...string) {
	f.Helper()
	for _, gate := range gates {
		f.until("the gate "+gate, func() bool { return f.marked(gate) })
	}
}

// until waits for a condition, or ends the test.
func (f *fixture) until(what string, condition func() bool) {
	f.Helper()
	if !eventually(condition) {
		f.Fatalf("gave up waiting for %s", what)
	}
}

func eventually(condition func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; !condition(); pause = min(2*pause, 250*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) contains(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (f *fixture) lacks(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			f.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

// matches gives the groups of a regular expression, or ends the test.
func (f *fixture) matches(text, pattern string) []string {
	f.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		f.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	return match[1:]
}
