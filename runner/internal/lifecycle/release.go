package lifecycle

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// checkLeaving begins to send a gang back to the queue, if that is wanted.
func (s *step) checkLeaving() {
	if s.run.Verdict != nil || s.run.Leaving != "" {
		return
	}
	var message string
	switch desire := s.seen.Desire; {
	case desire.Suspend:
		s.run.Leaving, message = "Suspending", "suspending: all replicas stop, and begin anew after a resume"
	case desire.Preempts(s.run):
		s.run.Leaving, message = "Preempted", fmt.Sprintf("preempted by %s: all replicas stop, and the job is queued again", desire.Preempt.By)
	case s.seen.Displaced != "":
		s.run.Leaving, message = "Displaced", s.seen.Displaced+": the job is queued again"
	default:
		return
	}
	s.event(s.run.Leaving, message).Warning = !s.seen.Desire.Suspend
}

// release gives up what the run holds on each machine, once nothing of it runs
// there and its logs are stored.
func (s *step) release() {
	machines := map[string][]*replica{}
	for _, r := range s.replicas {
		machines[r.Machine] = append(machines[r.Machine], r)
	}
	var pending, lost int
	for _, machine := range slices.Sorted(maps.Keys(machines)) {
		switch {
		case slices.Contains(s.run.Released, machine), s.releaseMachine(machine, machines[machine]):
		case s.seen.GivenUp[machine]:
			lost++
		default:
			pending++
		}
	}

	abandon := s.seen.Desire.Cancel != nil && s.seen.Desire.Cancel.Abandon
	switch {
	case pending > 0, lost > 0 && s.run.Verdict == nil:
	case lost > 0 && !abandon:
		s.run.Finished = true // and still admitted: its containers may well be running
	default:
		if s.run.Abandoned = lost > 0; s.run.Abandoned {
			s.event("Abandoned", "gave up on an engine that doesn't answer; containers of the run may be left there").Warning = true
		}
		s.holdNothing()
	}
}

// releaseMachine reports whether it is done.
func (s *step) releaseMachine(machine string, replicas []*replica) bool {
	if s.seen.Released[machine] {
		s.run.Released = append(slices.Clone(s.run.Released), machine)
		return true
	}
	if replicas[0].unseen {
		return false
	}
	if slices.ContainsFunc(replicas, s.unsettled) {
		for _, r := range replicas {
			s.tidy(r)
		}
		return false
	}
	s.Actions = append(s.Actions, Action{Verb: Release, Machine: machine, ID: engine.ID{Run: s.run.ID}})
	return false
}

// unsettled reports whether a replica still has something to stop, store or, beside kept containers, remove.
func (s *step) unsettled(r *replica) bool {
	return !r.quiet() || r.has(func(a store.Attempt) bool {
		_, exists := s.containers[r.nameOf(&a)]
		return exists && (a.Started() && !s.seen.Logged[r.nameOf(&a)] || !a.Started() && s.job.Keep)
	})
}

// holdNothing ends the run, or puts it back in the queue with every index to begin anew.
func (s *step) holdNothing() {
	s.run.Admitted, s.run.Launching, s.run.Leaving = false, false, ""
	s.run.Subnet, s.run.Epochs, s.run.Released = netip.Prefix{}, nil, nil
	s.event("Released", "the run holds nothing any more")
	for _, r := range s.replicas {
		r.Attempts = slices.DeleteFunc(r.Attempts, func(a store.Attempt) bool { return !a.Started() })
		if s.run.Verdict == nil {
			*r.Replica = store.Replica{Role: r.Role, Index: r.Index, Phase: store.ReplicaPending, Pod: r.Pod + 1, Scratch: r.Scratch + 1, Attempts: r.Attempts}
		}
	}
	s.run.Finished = s.run.Verdict != nil
	if !s.run.Finished {
		s.run.QueuedAt = s.now
		s.run.Conditions = slices.DeleteFunc(s.run.Conditions, func(c store.Condition) bool { return c.Type == conditionRestarting })
		s.setCondition(conditionRunning, false, spec.Suspended, "", 0)
		s.waitInQueue()
	}
}
