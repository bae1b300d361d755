package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/store"
)

const (
	defaultNodeTimeout = 5 * time.Minute
	// cleanUpPatience bounds the wait for an engine once the job is over anyway.
	// What is left is removed by a later command.
	cleanUpPatience = 30 * time.Second
	cancelPatience  = 3 * time.Second
)

// machine is one that the run may use, with how its engine has been behaving.
type machine struct {
	*node.Conn
	silentSince time.Time // it hasn't answered
	silence     error
	stuckSince  time.Time // it hasn't managed to stop or remove something

	// claim is the content of the run's claim here, if it is placed here.
	claim          string
	mayHaveClaim   bool
	claimCheckedAt time.Time
	seen           sighting
}

func (m *machine) answers() bool { return m.silentSince.IsZero() }

func (s *supervisor) machine(id string) *machine {
	return s.machines[slices.IndexFunc(s.machines, func(m *machine) bool { return m.ID == id })]
}

func (s *supervisor) replicaOf(id engine.ID) store.Replica {
	return s.record.Replicas[slices.IndexFunc(s.record.Replicas, func(r store.Replica) bool { return r.Role == id.Role && r.Index == id.Index })]
}

// machineOf is where the replica of a container is placed.
func (s *supervisor) machineOf(id engine.ID) *machine { return s.machine(s.replicaOf(id).Machine) }

// holds reports whether the run is admitted, and still has a part on the machine.
func (s *supervisor) holds(m *machine) bool {
	return s.record.Run.Admitted && m.claim != "" && !slices.Contains(s.record.Run.Released, m.ID)
}

// needs reports whether a replica on the machine has yet to end.
func (s *supervisor) needs(m *machine) bool {
	return slices.ContainsFunc(s.record.Replicas, func(r store.Replica) bool {
		return r.Machine == m.ID && r.Phase != store.ReplicaSucceeded && r.Phase != store.ReplicaFailed
	})
}

// tryEachMachine calls fn for all machines at once.
func (s *supervisor) tryEachMachine(fn func(*machine) error) error {
	return s.conns.Each(func(i int, _ *node.Conn) error { return fn(s.machines[i]) })
}

func (s *supervisor) eachMachine(fn func(*machine)) {
	_ = s.tryEachMachine(func(m *machine) error { fn(m); return nil })
}

// noteAnswer is told how each question to an engine went.
func (s *supervisor) noteAnswer(m *machine, err error) {
	var event store.Event
	switch m.silence = err; {
	case err == nil && !m.answers():
		m.silentSince, event = time.Time{}, store.Event{Reason: "NodeReachable", Message: m.String() + " answers again"}
	case err != nil && m.answers():
		m.silentSince, event = time.Now(), store.Event{Reason: "NodeUnreachable", Message: fmt.Sprintf("%s does not answer: %v", m, err), Warning: true}
	default:
		return
	}
	// Each command retries a finished run's clean-up, and needn't say so each time.
	if !s.record.Run.Finished {
		s.inbox.addEvent(event)
	}
}

// checkLost fails the run if a machine that it needs has been silent for too long.
func (s *supervisor) checkLost(m *machine) {
	if timeout := cmp.Or(s.setup.NodeTimeout, defaultNodeTimeout); outlasted(m.silentSince, timeout) {
		s.inbox.fail("NodeLost", fmt.Sprintf("%s has not answered for %s: %v", m, timeout, m.silence))
	}
}

// noteCleanUp is told how each batch of stops and removals went.
func (s *supervisor) noteCleanUp(m *machine, err error) {
	switch {
	case err == nil:
		m.stuckSince = time.Time{}
	case m.stuckSince.IsZero():
		m.stuckSince = time.Now()
		if !s.record.Run.Finished {
			s.inbox.addEvent(store.Event{Reason: "CleanUpFailed", Message: err.Error(), Warning: true})
		}
	}
}

// givenUp has the machines that aren't worth waiting for, should the run be over.
func (s *supervisor) givenUp() map[string]bool {
	patience := min(cleanUpPatience, cmp.Or(s.setup.NodeTimeout, defaultNodeTimeout))
	switch {
	case s.record.Run.Finished, s.desire.Cancel != nil && s.desire.Cancel.Abandon:
		patience = 0
	case s.desire.Cancel != nil:
		patience = cancelPatience
	}
	givenUp := map[string]bool{}
	for _, m := range s.machines {
		if s.holds(m) && (outlasted(m.silentSince, patience) || outlasted(m.stuckSince, cleanUpPatience)) {
			givenUp[m.ID] = true
		}
	}
	return givenUp
}

func outlasted(since time.Time, limit time.Duration) bool {
	return !since.IsZero() && time.Since(since) > limit
}

// engineFailed ends the run, unless the engine is only away, which may pass.
func (s *supervisor) engineFailed(what string, err error) {
	if !errors.Is(err, engine.ErrUnreachable) {
		s.inbox.fail("EngineError", fmt.Sprintf("%s: %v", what, err))
	}
}
