package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/claim"
	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/killpoint"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/store"
)

// claimCheck is how often a running job makes sure of its claim, which a prune may have removed.
const claimCheck = 10 * time.Second

// setClaims works out each machine's claim. One where the run has nothing gets none.
func (s *supervisor) setClaims(holdings []store.Holding) {
	for _, m := range s.machines {
		m.claim = ""
		if slices.ContainsFunc(holdings, func(h store.Holding) bool { return h.Machine == m.ID }) {
			owner := s.setup.Owner
			if m.ID != "" {
				owner.Runner = "" // another machine's engine doesn't know that container
			}
			m.claim = claim.Content(owner, m.ID, holdings, s.setup.Local.Isolated)
		}
	}
}

func (s *supervisor) putClaims(ctx context.Context, holdings []store.Holding) error {
	defer killpoint.Around("claim")()
	s.setClaims(holdings)
	return s.tryEachMachine(func(m *machine) error {
		if m.claim == "" {
			return nil
		}
		m.mayHaveClaim, m.claimCheckedAt = true, time.Now()
		return m.Engine.PutClaim(ctx, s.id, m.claim)
	})
}

// dropClaims withdraws those of a run that isn't admitted. One in an engine
// that is away is tried again, and goes stale in any case.
func (s *supervisor) dropClaims(ctx context.Context) error {
	return s.tryEachMachine(func(m *machine) error {
		if !m.mayHaveClaim {
			return nil
		}
		err := m.Engine.DropClaim(ctx, s.id)
		if m.mayHaveClaim = err != nil; errors.Is(err, engine.ErrUnreachable) {
			return nil
		}
		return err
	})
}

// checkClaim is called with each snapshot of a machine. It looks at the claims
// now and then, and whenever someone else has stopped a container.
func (s *supervisor) checkClaim(ctx context.Context, m *machine, snapshot engine.Snapshot) error {
	stopped, removed := s.disturbed(m, snapshot)
	// Between two attempts, a removal stops nothing that would be noticed.
	resting := !s.record.Run.Launching && !slices.ContainsFunc(snapshot.Containers, func(c engine.Status) bool { return c.State == engine.Running })
	if run := s.record.Run; run.Verdict != nil || run.Leaving != "" || time.Since(m.claimCheckedAt) < claimCheck && !stopped && !removed && !resting {
		return nil
	}
	// A new supervisor can't know that the claim wasn't taken for stale meanwhile.
	doubtful := m.claimCheckedAt.IsZero()
	claims, err := claim.List(ctx, m.Engine)
	if err != nil {
		return err
	}
	claimed := slices.ContainsFunc(claims, func(c claim.Claim) bool { return c.Is(s.id, m.claim) })
	// The notice is brief, but only an eviction takes both a running container and the claim.
	if removed && !claimed || slices.ContainsFunc(claims, func(c claim.Claim) bool { return c.Evicts == s.id }) {
		s.inbox.fail("Evicted", "someone removed the run's containers with `tfrun down`, from outside its store")
		return nil
	}
	if doubtful || !claimed {
		if err := m.Engine.PutClaim(ctx, s.id, m.claim); err != nil {
			return err
		}
		if claims, err = claim.List(ctx, m.Engine); err != nil {
			return err
		}
		s.yieldToRivals(m, snapshot, claims)
	}
	m.claimCheckedAt = time.Now()
	return nil
}

// disturbed reports whether a container has been stopped or removed that the record has as running.
func (s *supervisor) disturbed(m *machine, snapshot engine.Snapshot) (stopped, removed bool) {
	signalled := map[string]bool{}
	for _, c := range snapshot.Containers {
		signalled[c.Name] = c.Signalled
	}
	for i := range s.record.Replicas {
		r := &s.record.Replicas[i]
		for _, a := range r.Attempts {
			if r.Machine == m.ID && a.State == store.AttemptRunning && a.Stop == nil {
				touched, exists := signalled[lifecycle.AttemptID(s.id, r, &a).Name()]
				stopped, removed = stopped || touched, removed || !exists
			}
		}
	}
	return stopped, removed
}

// yieldToRivals sends the run back to the queue if another has claimed one of
// its GPUs while nothing of it was running.
func (s *supervisor) yieldToRivals(m *machine, snapshot engine.Snapshot, claims []claim.Claim) {
	if slices.ContainsFunc(snapshot.Containers, func(c engine.Status) bool { return c.State == engine.Running }) {
		return
	}
	for _, c := range claims {
		for _, h := range c.Holdings(m.ID) {
			for _, r := range s.record.Replicas {
				if c.Run != s.id && r.Machine == m.ID && slices.ContainsFunc(r.GPUs, func(uuid string) bool { return slices.Contains(h.GPUs, uuid) }) {
					why := fmt.Sprintf("%s took a GPU of %s while the run had no claim", c.Holder(), r.Name())
					s.inbox.update(func(seen *lifecycle.Observed) { seen.Displaced = why })
				}
			}
		}
	}
}
