package supervisor

import (
	"context"
	"errors"
	"slices"

	"github.com/tfrun/tfrun/runner/internal/killpoint"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/store"
)

// onHostNetwork reports whether the admitted run has ports in place of a network of its own.
func (s *supervisor) onHostNetwork() bool { return s.record.Replicas[0].Port != 0 }

// hasNetwork is also true for a run that will never need one.
func (s *supervisor) hasNetwork() bool {
	run := s.record.Run
	return s.onHostNetwork() || run.Subnet.IsValid() || run.Verdict != nil || run.Leaving != ""
}

// makeNetwork gives an admitted run its private network, which lies on one machine.
func (s *supervisor) makeNetwork(ctx context.Context) error {
	if s.hasNetwork() {
		return nil
	}
	after := killpoint.Around("create the network")
	subnet, err := s.machine(s.record.Replicas[0].Machine).Engine.CreateNetwork(ctx, s.id, len(s.record.Replicas))
	after()
	if err != nil {
		s.engineFailed("can't create the run's network", err)
		return nil
	}
	next := s.record
	next.Run.Subnet = subnet
	_, err = s.commit(lifecycle.Step{Record: next})
	return err
}

// checkPaths fails a gang whose machines can't reach each other, before it is
// started: its framework would only hang in silence.
func (s *supervisor) checkPaths(ctx context.Context) {
	run := s.record.Run
	if s.pathsCheckedFor.Equal(run.AdmittedAt) || run.Verdict != nil || s.desire.Cancel != nil {
		return
	}
	s.pathsCheckedFor = run.AdmittedAt
	ports := map[string][]int{}
	for _, r := range s.record.Replicas {
		// Once a program listens, a stray connection could upset it.
		if slices.ContainsFunc(r.Attempts, func(a store.Attempt) bool { return a.Pod == r.Pod && a.State != store.AttemptPlanned }) {
			return
		}
		ports[r.Machine] = append(ports[r.Machine], r.Port)
	}
	var conns node.Conns
	for _, m := range s.machines {
		if ports[m.ID] != nil {
			conns = append(conns, m.Conn)
		}
	}
	blocked, unchecked := conns.CheckPaths(ctx, ports)
	if len(blocked) > 0 {
		s.inbox.fail("NetworkBlocked", errors.Join(blocked...).Error())
	}
	for _, err := range unchecked {
		s.inbox.addEvent(store.Event{Reason: "NetworkUnchecked", Message: err.Error(), Warning: true})
	}
}
