package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/store"
)

// Cancellation is why, and how fast, a run is to end.
type Cancellation struct {
	// Why completes "the job was cancelled: ...".
	Why string
	// Within, if set, bounds the replicas' grace periods. Zero kills at once.
	Within *time.Duration
}

// Cancel asks a run's supervisor to end it, and doesn't wait. The first reason
// given stays, and a later call can only bring the kill forward.
func (r *Runner) Cancel(id string, c Cancellation) error {
	return r.desire(id, func(desire *store.Desire) {
		if desire.Cancel == nil {
			desire.Cancel = &store.Cancel{Reason: string(store.Cancelled), Message: c.Why, ExitCode: exitcode.Cancelled}
		}
		if c.Within == nil {
			return
		}
		if killAt := time.Now().Add(*c.Within).UTC(); desire.Cancel.KillAt.IsZero() || killAt.Before(desire.Cancel.KillAt) {
			desire.Cancel.KillAt = killAt
		}
	})
}

// desire changes what is asked of a live run's supervisor.
func (r *Runner) desire(id string, change func(*store.Desire)) error {
	return r.home.Store.Update(func(tx *store.Tx) error {
		run, err := read(tx, id)
		if err != nil || !run.Run.Live() {
			return err
		}
		desire, err := tx.Desire(id)
		if err != nil {
			return err
		}
		change(&desire)
		return tx.SetDesire(id, desire)
	})
}

// Down cancels a run in any state, and returns once it holds nothing.
func (r *Runner) Down(ctx context.Context, id string) error {
	return r.down(ctx, id, Cancellation{Why: "`tfrun down` was called"})
}

func (r *Runner) down(ctx context.Context, id string, c Cancellation) error {
	if err := r.Cancel(id, c); err != nil {
		return err
	}
	if err := r.Follow(ctx, id, Watch{UntilEnd: true}); err != nil {
		return err
	}
	run, err := r.load(id)
	if err == nil && run.Run.Admitted {
		return exitcode.Errorf(exitcode.Fault, "run %s has ended, but its engine could not remove what it left: `tfrun events %[1]s` says why. Any later tfrun command tries again", id)
	}
	return err
}

// Remove deletes a finished run, with its logs and any containers that were kept.
func (r *Runner) Remove(ctx context.Context, id string) error {
	run, err := r.load(id)
	if err != nil {
		return err
	}
	if run.Run.Live() {
		return badInput("run %s of %s is still live. End it first, with `tfrun down %[1]s`", id, run.Run.Name)
	}
	// The record goes last, so that a second try can finish what a first began.
	if run.setup.Options.Keep {
		eng, err := r.openEngine(run)
		if err != nil {
			return err
		}
		defer eng.Close()
		if err := eng.RemoveRun(ctx, id); err != nil && !errors.Is(err, engine.ErrLeftover) {
			return fmt.Errorf("can't remove the containers that run %s kept: %w", id, err)
		}
	}
	if err := os.RemoveAll(r.home.Dir.Run(id)); err != nil {
		return err
	}
	return r.home.Store.Update(func(tx *store.Tx) error { return tx.Delete(id) })
}
