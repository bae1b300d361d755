// Package e2e tests the built tfrun from outside, as its users meet it.
//
// A test gets a fixture from onDocker, onProcess or onBoth, builds a manifest
// with job and role, and steers the replicas through gate files. When it ends,
// the fixture cancels what still runs, and checks that nothing is left.
package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// repository is the module's root, and programs is where built programs go.
var repository, programs string

func TestMain(m *testing.M) {
	// These tests wait more than they compute. A -parallel flag still overrides this.
	err := flag.Set("test.parallel", "6")
	if err == nil {
		repository, err = filepath.Abs("../../..")
	}
	if err == nil {
		programs, err = os.MkdirTemp("", "tfrun-e2e-bin-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// Programs inherit a signal that nohup or a shell's & has ignored, but not one that is caught.
	for _, ending := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(ending) {
			signal.Notify(make(chan os.Signal, 1), ending)
		}
	}
	code := testhost.Main(m)
	_ = os.RemoveAll(programs)
	os.Exit(code)
}

// tfrunBinary is built as a release is.
var tfrunBinary = sync.OnceValues(func() (string, error) { return build("cmd/tfrun", false) })

// raceBinary has the race detector if the tests have.
var raceBinary = sync.OnceValues(func() (string, error) {
	info, ok := debug.ReadBuildInfo()
	if !ok || !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return tfrunBinary()
	}
	return build("cmd/tfrun", true)
})

// build compiles a main package of the repository, and gives the program's path.
func build(pkg string, race bool) (string, error) {
	// go test reuses a result until a file that the test itself looked at changes.
	for _, dir := range []string{"cmd", "runner", "scheduler", "store", pkg} {
		_ = filepath.Walk(filepath.Join(repository, dir), func(string, fs.FileInfo, error) error { return nil })
	}
	path := filepath.Join(programs, "race-"+strconv.FormatBool(race), filepath.Base(pkg))
	cmd := exec.Command("go", "build", "-buildvcs=false", "-tags=killpoints", "-ldflags=-w", "-o", path)
	cmd.Dir = repository
	if race {
		cmd.Args = append(cmd.Args, "-race")
	} else {
		cmd.Args, cmd.Env = append(cmd.Args, "-trimpath"), append(os.Environ(), "CGO_ENABLED=0")
	}
	cmd.Args = append(cmd.Args, "./"+pkg)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return path, nil
}
