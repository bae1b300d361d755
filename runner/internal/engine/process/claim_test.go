package process_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/engine/process"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// claimCommand makes the test binary hold a claim until it is killed.
const claimCommand = "__claim"

func holdClaim(dir, run string) {
	syscall.Umask(0o077)
	fmt.Println(process.Open(process.Options{ClaimsDir: dir}).PutClaim(context.Background(), run, "gpus"))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestAClaimLastsAsLongAsItsProcesses(t *testing.T) {
	f, opts := newFixture(t)
	putter := exec.Command(os.Args[0], claimCommand, opts.ClaimsDir, f.RunID)
	stdin, _ := putter.StdinPipe()
	defer stdin.Close()
	stdout, _ := putter.StdoutPipe()
	f.Must(putter.Start())
	answer, _ := bufio.NewReader(stdout).ReadString('\n')
	f.Equal("PutClaim", answer, "<nil>\n")
	live := engine.Claim{Run: f.RunID, Content: "gpus"}
	f.Equal("the claim", f.Claim(f.RunID), live)
	for name, want := range map[string]fs.FileMode{".": fs.ModeDir | fs.ModeSticky | 0o777, f.RunID + ".claim": 0o644} {
		info, err := os.Stat(filepath.Join(opts.ClaimsDir, name))
		f.Must(err)
		f.Equal("the mode of "+name, info.Mode(), want)
	}

	c := f.Script(enginetest.Idle)
	c.Claim = "gpus"
	f.Launch(c)
	f.Must(putter.Process.Kill())
	_ = putter.Wait()
	f.Equal("the claim that a shim holds", f.Claim(f.RunID), live)
	f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
	f.Wait(c)
	f.Until("the end of a claim that nobody holds", func() bool { return f.Claim(f.RunID) == engine.Claim{} })
	left, err := os.ReadDir(opts.ClaimsDir)
	f.Must(err)
	f.Equal("files left", len(left), 0)
}

func TestAnotherUsersClaims(t *testing.T) {
	const dirVariable = "TFRUN_TEST_CLAIMS"
	f, _ := newFixture(t)
	if dir := os.Getenv(dirVariable); dir != "" {
		e := process.Open(process.Options{ClaimsDir: dir})
		f.Must(errors.Join(e.PutClaim(f.Ctx, "own", "c"), e.DropClaim(f.Ctx, "stale")))
		claims, err := e.Claims(f.Ctx)
		f.Must(err)
		f.Equal("the claims", claims, []engine.Claim{{Run: "live", Content: "a"}, {Run: "own", Content: "c"}, {Run: "stale", Content: "b", Idle: math.MaxInt64}})
		return
	}
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		testhost.Unavailable(t, "becoming another user needs root on Linux")
	}
	parent, err := os.MkdirTemp("/tmp", "claims")
	f.Must(errors.Join(err, os.Chmod(parent, 0o755)))
	defer os.RemoveAll(parent)
	dir := filepath.Join(parent, "claims")
	f.Must(process.Open(process.Options{ClaimsDir: dir}).PutClaim(f.Ctx, "live", "a"))
	stale := filepath.Join(dir, "stale.claim")
	f.Must(errors.Join(os.WriteFile(stale, []byte("b"), 0o600), os.Chmod(stale, 0o644)))

	binary, err := os.Open(os.Args[0]) // its directory is closed to that user
	f.Must(err)
	defer binary.Close()
	other := exec.Command("/proc/self/fd/0", "-test.v", "-test.run=^"+t.Name()+"$")
	other.Stdin, other.Env = binary, []string{dirVariable + "=" + dir}
	other.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := other.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestOddFilesAmongClaims(t *testing.T) {
	f, opts := newFixture(t)
	path := func(run string) string { return filepath.Join(opts.ClaimsDir, run+".claim") }
	outside := filepath.Join(t.TempDir(), "outside")
	f.Must(os.WriteFile(outside, []byte("mine"), 0o600))
	f.Must(os.Mkdir(opts.ClaimsDir, 0o700))
	f.Must(os.Symlink(outside, path(f.RunID)))
	f.Must(syscall.Mkfifo(path("fifo"), 0o600))
	f.Must(os.Mkdir(path("directory"), 0o700))
	f.Must(os.WriteFile(path("huge"), nil, 0o600))
	f.Must(os.Truncate(path("huge"), 1<<30))

	f.Must(f.Engine.PutClaim(f.Ctx, f.RunID, "gpus"))
	claims, err := f.Engine.Claims(f.Ctx)
	f.Must(err)
	f.Equal("the claims", claims, []engine.Claim{{Run: f.RunID, Content: "gpus"}})
	content, err := os.ReadFile(outside)
	f.Must(err)
	f.Equal("the link's target", string(content), "mine")
}

func TestUnusableClaimsDir(t *testing.T) {
	f, opts := newFixture(t)
	f.Must(os.Symlink(t.TempDir(), opts.ClaimsDir))
	_, err := f.Engine.Claims(f.Ctx)
	for _, err := range []error{err, f.Engine.PutClaim(f.Ctx, f.RunID, "gpus")} {
		if err == nil || !strings.Contains(err.Error(), opts.ClaimsDir) || !strings.Contains(err.Error(), "TFRUN_CLAIMS_DIR") {
			t.Errorf("got %v", err)
		}
	}
}
