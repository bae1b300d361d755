package runner

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/store"
)

// Cancellation is why, and how fast, a run is to end.
type Cancellation struct {
	// Why completes "the job was cancelled: ...".
	Why string
	// TimedOut gives the run the exit code of a timeout.
	TimedOut bool
	// Kill leaves out the replicas' grace periods.
	Kill bool
	// Abandon frees the run's capacity even on a node that doesn't answer.
	Abandon bool
}

// Cancel asks a run's supervisor to end it, and doesn't wait. The first reason
// given stays, and a later call can only make it harder.
func (r *Runner) Cancel(id string, c Cancellation) error {
	err := r.desire(id, func(_ store.Run, desire *store.Desire) error {
		first := &store.Cancel{Reason: string(store.Cancelled), Message: c.Why, ExitCode: exitcode.Cancelled}
		if c.TimedOut {
			first.Reason, first.ExitCode = "Timeout", exitcode.Timeout
		}
		desire.Cancel = cmp.Or(desire.Cancel, first)
		if c.Kill && desire.Cancel.KillAt.IsZero() {
			desire.Cancel.KillAt = time.Now().UTC()
		}
		desire.Cancel.Abandon = desire.Cancel.Abandon || c.Abandon
		return nil
	})
	// The supervisor acts on nothing that it can't record first.
	if disk, _ := r.home.Dir.Disk(); err == nil && disk.Full() {
		err = fmt.Errorf("the disk of the state directory %s is full, so the end of run %s may not be recorded. Free some space", r.home.Dir, id)
	}
	return err
}

// Suspend stops a run's replicas, and returns once it holds nothing.
func (r *Runner) Suspend(ctx context.Context, id string) error { return r.setSuspended(ctx, id, true) }

// Resume puts a suspended run back in the queue. Every index begins anew.
func (r *Runner) Resume(ctx context.Context, id string) error { return r.setSuspended(ctx, id, false) }

func (r *Runner) setSuspended(ctx context.Context, id string, suspended bool) error {
	err := r.desire(id, func(run store.Run, desire *store.Desire) error {
		if run.Verdict != nil {
			return badInput("run %s of %s has ended (%s). `tfrun up` starts a new one", id, run.Name, run.Phase)
		}
		desire.Suspend = suspended
		return nil
	})
	if err != nil {
		return err
	}
	// Someone else may ask for the opposite meanwhile, and then that stands.
	return r.follow(ctx, id, Watch{UntilEnd: true}, func(run store.Run, desire store.Desire) bool {
		return (run.Phase == store.Suspended) == desire.Suspend
	})
}

// desire changes what is asked of a run's supervisor.
func (r *Runner) desire(id string, change func(store.Run, *store.Desire) error) error {
	return r.home.Store.Update(func(tx *store.Tx) error {
		run, err := read(tx, id)
		if err != nil {
			return err
		}
		desire, err := tx.Desire(id)
		if err == nil {
			err = change(run.Run, &desire)
		}
		if err != nil {
			return err
		}
		return tx.SetDesire(id, desire)
	})
}
