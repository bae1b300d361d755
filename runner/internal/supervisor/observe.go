package supervisor

import (
	"context"
	"sync"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/store"
)

// observe gathers all that the next decision rests on.
func (s *supervisor) observe(ctx context.Context) (lifecycle.Observed, error) {
	if err := s.readDesire(); err != nil {
		return lifecycle.Observed{}, err
	}
	if !s.record.Run.Admitted {
		// A supervisor may have died between its claim and its admission.
		return s.inbox.read(s.desire), s.dropClaims(ctx)
	}
	if err := s.makeNetwork(ctx); err != nil {
		return lifecycle.Observed{}, err
	}
	s.checkPaths(ctx)

	snapshots := map[string]engine.Snapshot{}
	var mu sync.Mutex
	s.eachMachine(func(m *machine) {
		if !s.holds(m) {
			return
		}
		snapshot, err := m.Engine.List(ctx, s.id)
		if err == nil {
			err = s.checkClaim(ctx, m, snapshot)
		}
		s.noteAnswer(m, err)
		if s.needs(m) {
			s.checkLost(m)
		}
		if err == nil && s.hasNetwork() {
			mu.Lock()
			defer mu.Unlock()
			snapshots[m.ID] = snapshot
		}
	})
	seen := s.inbox.read(s.desire)
	seen.Snapshots, seen.GivenUp = snapshots, s.givenUp()
	s.redact(&seen)
	return seen, nil
}

func (s *supervisor) readDesire() error {
	err := s.Store.View(func(tx *store.Tx) (err error) {
		if _, err := tx.Run(s.id); err != nil {
			return err
		}
		s.desire, err = tx.Desire(s.id)
		return err
	})
	if s.desire.Cancel == nil && s.deserted.Load() {
		s.desire.Cancel = &store.Cancel{Reason: string(store.Cancelled), Message: "its `tfrun up --ephemeral` has ended", ExitCode: exitcode.Cancelled}
	}
	return err
}

// watchSubmitter cancels an ephemeral run as soon as the command that started it is gone.
func (s *supervisor) watchSubmitter() {
	if !s.Dir.Attended(s.id) {
		s.deserted.Store(true)
		return
	}
	go func() {
		s.Dir.AwaitUnattended(s.id)
		s.deserted.Store(true)
		s.inbox.wake()
	}()
}
