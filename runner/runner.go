// Package runner submits training jobs, and reports on and controls their runs.
//
// Each run has a supervisor process of its own, which alone touches its
// containers. Everything here works through the store and the run's files.
package runner

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tfrun/tfrun/runner/internal/engine/containerd"
	"github.com/tfrun/tfrun/runner/internal/engine/process"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/statedir"
	"github.com/tfrun/tfrun/runner/internal/supervisor"
)

// Reexec runs one of tfrun's background processes, if the arguments ask for
// one. A program that uses this package calls it first, with os.Args[1:], and
// exits with the code if ok.
func Reexec(args []string) (code int, ok bool) {
	if len(args) > 0 {
		switch args[0] {
		case supervisor.Command:
			return supervise(args[1:]), true
		case process.ShimCommand:
			return process.RunShim(args[1:]), true
		case containerd.HelperCommand:
			return containerd.RunHelper(args[1:]), true
		}
	}
	return 0, false
}

// supervise is the whole of a supervisor process. Its arguments are the state directory and the run's id.
func supervise(args []string) int {
	if len(args) != 2 {
		log.Print("a supervisor is started by tfrun itself")
		return exitcode.BadInput
	}
	r, id, ctx := &Runner{home: supervisor.NewHome(args[0])}, args[1], context.Background()
	err := r.home.Run(ctx, id)
	if err == nil && !r.home.Dir.Attended(id) {
		// The `tfrun up` that would have written them has returned, or was killed.
		var run stored
		if run, err = r.load(id); err == nil && run.setup.Artifacts != "" {
			err = r.WriteArtifacts(ctx, id, Artifacts(run.setup.Artifacts))
		}
	}
	if err != nil {
		log.Print(err)
		return exitcode.Fault
	}
	return exitcode.Succeeded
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
		stateDir = string(statedir.Under(home))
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
