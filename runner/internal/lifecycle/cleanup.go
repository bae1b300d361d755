package lifecycle

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/store"
)

// removeStrays removes what bears the run's label but has no record.
func (s *step) removeStrays() {
	recorded := map[string]bool{}
	for _, r := range s.replicas {
		for i := range r.Attempts {
			recorded[r.nameOf(&r.Attempts[i])] = true
		}
	}
	for _, machine := range slices.Sorted(maps.Keys(s.seen.Snapshots)) {
		for _, c := range s.seen.Snapshots[machine].Containers {
			if !recorded[c.Name] {
				s.Actions = append(s.Actions, Action{Verb: Remove, Machine: machine, ID: c.ID, Name: c.Name, Event: s.strayEvent(c)})
			}
		}
	}
}

func (s *step) strayEvent(c engine.Status) *store.Event {
	event := &store.Event{Time: s.now, Reason: "StrayRemoved", Warning: true}
	role := s.job.Role(c.ID.Role)
	var why string
	switch {
	case role == nil:
		why = fmt.Sprintf("the job has no role %q", c.ID.Role)
	case c.ID.Index < 0:
		why = "its index is not a valid one"
	case c.ID.Index >= role.Replicas:
		why = fmt.Sprintf("its index %d is out of range, as %s has %d replica(s)", c.ID.Index, role.Type, role.Replicas)
	default:
		event.Reason, why = "DuplicateRemoved", "it is a duplicate of this index"
	}
	if role != nil && c.ID.Index >= 0 {
		event.Role, event.Index = c.ID.Role, &c.ID.Index
	}
	event.Message = fmt.Sprintf("removed the container %s: %s", c.Name, why)
	return event
}

// tidy removes the containers that have had their day, once their logs are stored.
func (s *step) tidy(r *replica) {
	r.Attempts = slices.DeleteFunc(r.Attempts, func(a store.Attempt) bool {
		_, exists := s.containers[r.nameOf(&a)]
		return a.State == store.AttemptAbandoned && !exists
	})
	for i := len(r.Attempts) - 1; i >= 0; i-- {
		a := &r.Attempts[i]
		name := r.nameOf(a)
		if _, exists := s.containers[name]; !exists {
			continue
		}
		replaced := r.Renewal != nil && r.quiet() || a != r.latest(a.Container)
		if a.State == store.AttemptAbandoned || a.State == store.AttemptExited && replaced && s.seen.Logged[name] {
			s.act(Remove, r, a)
		}
	}
}
