package runner

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/claim"
	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/supervisor"
	"github.com/tfrun/tfrun/store"
)

// Down cancels a run in any state, and returns its id once it holds nothing.
// With force, it kills at once and gives up on a node that doesn't answer.
func (r *Runner) Down(ctx context.Context, job string, force bool) (string, error) {
	c := Cancellation{Why: "`tfrun down` was called", Kill: force, Abandon: force}
	id, err := r.Find(job)
	if err == nil {
		var run stored
		if run, err = r.load(id); err == nil && run.Run.Live() {
			job, err = id, r.Cancel(id, c)
		}
	}
	switch {
	case err == nil:
		return id, r.awaitRelease(ctx, id)
	case exitcode.Of(err) == exitcode.Fault:
		return "", r.downWithoutStore(ctx, job, err)
	}
	return "", err
}

func (r *Runner) awaitRelease(ctx context.Context, id string) error {
	if err := r.Follow(ctx, id, Watch{UntilEnd: true}); err != nil {
		return err
	}
	run, err := r.load(id)
	if err != nil || !run.Run.Admitted {
		return err
	}
	// It may have ended long ago, and its engine may be back.
	if _, err := r.home.Adopt(id); err != nil {
		return err
	}
	r.awaitSupervisor(ctx, id)
	if run, err = r.load(id); err != nil || !run.Run.Admitted {
		return err
	}
	return fmt.Errorf("run %s has ended, but its engine could not remove what it left (`tfrun events %[1]s` says why). Every later tfrun command tries again; `tfrun down --force %[1]s` gives up", id)
}

// downWithoutStore still removes a job's containers when the store can't be read or written.
func (r *Runner) downWithoutStore(ctx context.Context, job string, cause error) error {
	labels := slices.DeleteFunc(r.home.Labels(), func(l supervisor.Label) bool {
		return !slices.Contains([]string{l.ID, l.Name, l.Namespace + "/" + l.Name}, job)
	})
	if len(labels) == 0 {
		return cause
	}
	if len(labels) > 1 {
		var ids []string
		for _, label := range labels {
			ids = append(ids, label.ID)
		}
		return fmt.Errorf("%w\n%q matches several runs, so none was stopped. Give one's id: %s", cause, job, strings.Join(ids, ", "))
	}

	id := labels[0].ID
	conns, err := node.Connect(labels[0].Machines, r.home.Dir.Engine(id), nil)
	if err == nil {
		defer conns.Close()
		err = conns.Each(func(_ int, conn *node.Conn) error { return claim.Evict(ctx, conn.Engine, id) })
	}
	if err != nil {
		return fmt.Errorf("%w\nnor could the containers of run %s all be removed: %w", cause, id, err)
	}
	return fmt.Errorf("%w\nthe containers of run %s were removed all the same", cause, id)
}

var runID = regexp.MustCompile(`^[0-9][a-z0-9]*$`)

// Evict removes a run of another store from the engines. It reports whether
// the job is the id of one; a run of this store is not.
func (r *Runner) Evict(ctx context.Context, job string, where Where) (bool, error) {
	err := r.home.Store.View(func(tx *store.Tx) error {
		run, err := tx.Run(job)
		if err == nil && run.Abandoned {
			return store.ErrNotFound
		}
		return err
	})
	if err == nil || !runID.MatchString(job) || slices.ContainsFunc(r.home.Labels(), func(l supervisor.Label) bool { return l.ID == job }) {
		return false, nil
	}
	fleet, err := survey(ctx, where)
	if err != nil {
		return false, err
	}
	defer fleet.Close()

	var holders node.Conns
	for _, conn := range fleet.Conns {
		claims, err1 := conn.Engine.Claims(ctx)
		snapshot, err2 := conn.Engine.List(ctx, job)
		if err := errors.Join(err1, err2); err != nil {
			return false, err
		}
		if len(snapshot.Containers) > 0 || slices.ContainsFunc(claims, func(c engine.Claim) bool { return c.Run == job }) {
			holders = append(holders, conn)
		}
	}
	if len(holders) > 0 && !fleet.Infos[0].Isolated {
		return false, badInput("run %s is another store's processes, which only their owner can end. Use that --state-dir, as that user", job)
	}
	return len(holders) > 0, holders.Each(func(_ int, conn *node.Conn) error { return claim.Evict(ctx, conn.Engine, job) })
}

func survey(ctx context.Context, where Where) (*node.Fleet, error) {
	q, err := where.query()
	if err != nil {
		return nil, err
	}
	return node.Survey(ctx, q)
}
