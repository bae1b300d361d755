// Package runner submits training jobs, and reports on and controls their runs.
//
// Each run has a supervisor process of its own, which alone touches its
// containers. Everything here works through the store and the run's files.
package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tfrun/tfrun/runner/internal/engine/process"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/supervisor"
)

// The exit codes that callers need by name.
const (
	ExitBadInput  = exitcode.BadInput
	ExitCancelled = exitcode.Cancelled
)

// ExitCode is the code that a command ends with because of an error.
func ExitCode(err error) int { return exitcode.Of(err) }

// Errorf makes an error for which ExitCode gives that code.
func Errorf(code int, format string, args ...any) error {
	return exitcode.Errorf(code, format, args...)
}

// Reexec runs one of tfrun's background processes, if the arguments ask for
// one. A program that uses this package calls it first, with os.Args[1:], and
// exits with the code if ok.
func Reexec(args []string) (code int, ok bool) {
	if len(args) > 0 {
		switch args[0] {
		case supervisor.Command:
			return supervisor.Main(args[1:]), true
		case process.ShimCommand:
			return process.RunShim(args[1:]), true
		}
	}
	return 0, false
}

// Runner works on the runs of one state directory.
type Runner struct{ home supervisor.Home }

// New uses the default state directory if stateDir is empty. It creates nothing.
func New(stateDir string) (*Runner, error) {
	if base := os.Getenv("XDG_STATE_HOME"); stateDir == "" && filepath.IsAbs(base) {
		stateDir = filepath.Join(base, "tfrun")
	}
	if stateDir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, fmt.Errorf("no state directory: %w. Set --state-dir or TFRUN_STATE_DIR", err)
		}
		stateDir = filepath.Join(home, ".local", "state", "tfrun")
	}
	dir, err := filepath.Abs(stateDir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, errors.New("the state directory " + dir + " is a file. Give a directory with --state-dir")
	}
	return &Runner{home: supervisor.NewHome(dir)}, nil
}

// Recover starts a supervisor for each live run that has lost its own.
func (r *Runner) Recover() error { return r.home.AdoptAll() }

// Idle runs fn while this process holds no lock that others wait for.
func (r *Runner) Idle(fn func()) { r.home.Store.Idle(fn) }
