package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/claim"
	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/store"
)

// Remove deletes a finished run, with its logs and any containers that were kept.
func (r *Runner) Remove(ctx context.Context, id string) error {
	run, err := r.load(id)
	if err != nil {
		return err
	}
	if run.Run.Live() {
		return badInput("run %s of %s is still live. End it first, with `tfrun down %[1]s`", id, run.Run.Name)
	}
	_, err = r.remove(ctx, []string{id})
	return err
}

// Prune deletes the runs that ended at least that long ago, and gives their ids.
// It goes on past one that it can't delete.
func (r *Runner) Prune(ctx context.Context, olderThan time.Duration, where Where) ([]string, error) {
	var runs []store.Run
	err := r.home.Store.View(func(tx *store.Tx) (err error) {
		runs, err = tx.AllRuns()
		return err
	})
	if err == nil {
		err = pruneClaims(ctx, where)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(runs, byAge)
	var ids []string
	locked := slices.DeleteFunc(r.home.Dir.Locked(), func(id string) bool { return !r.home.Supervised(id) })
	for _, run := range runs {
		// A run's `tfrun up`, or else its supervisor, may still be reporting on it.
		if !run.Live() && time.Since(run.Verdict.At) >= olderThan && !r.home.Dir.Attended(run.ID) && !slices.Contains(locked, run.ID) {
			ids = append(ids, run.ID)
		}
	}
	return r.remove(ctx, ids)
}

// remove deletes the records last, so that a second try can finish what a first began.
func (r *Runner) remove(ctx context.Context, ids []string) (removed []string, err error) {
	var errs []error
	for _, id := range ids {
		if err := r.removeRemains(ctx, id); err != nil {
			errs = append(errs, fmt.Errorf("can't remove run %s: %w", id, err))
		} else {
			removed = append(removed, id)
		}
	}
	if len(removed) == 0 {
		return nil, errors.Join(errs...)
	}
	err = r.home.Store.Update(func(tx *store.Tx) error {
		for _, id := range removed {
			// Another prune may have been quicker.
			if err := tx.Delete(id); err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return removed, errors.Join(errs...)
}

// removeRemains has the engines delete what containers wrote, since that may belong to root.
func (r *Runner) removeRemains(ctx context.Context, id string) error {
	run, err := r.load(id)
	if err == nil && run.setup.Options.Keep && !run.Run.Abandoned {
		var conns node.Conns
		if conns, err = node.Connect(run.setup.Machines, r.home.Dir.Engine(id), nil); err == nil {
			defer conns.Close()
			err = conns.Each(func(_ int, conn *node.Conn) error { return conn.Engine.RemoveRun(ctx, id) })
		}
	}
	if err != nil && !errors.Is(err, engine.ErrLeftover) && ExitCode(err) != ExitBadInput {
		return err
	}
	return os.RemoveAll(r.home.Dir.Run(id))
}

// pruneClaims clears up after stores that are gone. Listing the claims removes
// the runs of dead CI runners. Runs can be pruned with no engine, so one that is away is passed over.
func pruneClaims(ctx context.Context, where Where) error {
	fleet, err := survey(ctx, where)
	if err != nil {
		if ExitCode(err) == ExitBadInput {
			return err
		}
		return nil
	}
	defer fleet.Close()
	return fleet.Each(func(_ int, conn *node.Conn) error {
		claims, _ := claim.List(ctx, conn.Engine)
		for _, c := range claims {
			// Containers that have exited are left, as their logs are still to be stored.
			if snapshot, err := conn.Engine.List(ctx, c.Run); c.Stale() && err == nil && len(snapshot.Containers) == 0 {
				_ = conn.Engine.RemoveRun(ctx, c.Run) // it counts for nothing in any case
			}
		}
		return nil
	})
}
