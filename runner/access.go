package runner

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/untar"
	"github.com/tfrun/tfrun/store"
)

// Target is one container of a run. An empty Container is the main one.
type Target struct{ Run, Replica, Container string }

// Command is a program to run in a replica.
type Command struct {
	// Args is empty for a shell.
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, when set, gives the command a terminal, and carries its size:
	// first the initial one, then each change.
	Terminal <-chan TerminalSize
}

// TerminalSize is a terminal's size in characters.
type TerminalSize = engine.TerminalSize

var shell = []string{"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}

// Exec runs a command in a running container, and returns its exit code.
func (r *Runner) Exec(ctx context.Context, target Target, command Command) (int, error) {
	c, err := r.reach(target)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	if c.attempt.State != store.AttemptRunning {
		return 0, badInput("%s is not running: it exited with code %d (%s)", target.Replica, c.attempt.ExitCode, c.attempt.Reason)
	}
	if len(command.Args) == 0 {
		command.Args = shell
	}
	return c.Engine.Exec(ctx, c.name, engine.Command(command))
}

// Copy copies a file or directory of a running or kept container into dir.
func (r *Runner) Copy(ctx context.Context, target Target, path, dir string) error {
	c, err := r.reach(target)
	if err != nil {
		return err
	}
	defer c.Close()
	if c.gone {
		return badInput("the containers of run %s were removed when it ended. To copy from a finished run, start it with `tfrun up --keep`", target.Run)
	}
	archive, err := c.Engine.Archive(ctx, c.name, path)
	if errors.Is(err, engine.ErrNotFound) {
		return badInput("%s has no file or directory %s", target.Replica, path)
	}
	if err != nil {
		return err
	}
	defer archive.Close()
	return untar.Into(dir, archive)
}

// reached is the latest attempt of a container, with its engine open.
type reached struct {
	*node.Conn
	name    string
	attempt store.Attempt
	gone    bool
}

func (r *Runner) reach(target Target) (*reached, error) {
	run, err := r.load(target.Run)
	if err != nil {
		return nil, err
	}
	replica, err := run.replica(target.Replica)
	if err != nil {
		return nil, err
	}
	container, err := run.container(target.Container, *replica)
	if err != nil {
		return nil, err
	}
	for _, a := range slices.Backward(replica.Attempts) {
		if a.Container == container && a.Started() {
			machine := max(slices.IndexFunc(run.setup.Machines, func(m node.Machine) bool { return slices.Contains(m.Nodes, a.Node) }), 0)
			conn, err := run.setup.Machines[machine].Connect(r.home.Dir.Engine(run.Run.ID), nil)
			gone := !run.Run.Admitted && (!run.setup.Options.Keep || !run.Run.Finished)
			return &reached{Conn: conn, name: lifecycle.AttemptID(run.Run.ID, replica, &a).Name(), attempt: a, gone: gone}, err
		}
	}
	return nil, badInput("%s has not started; the job is %s", replica.Name(), run.Run.Phase)
}
