package lifecycle

import (
	"slices"

	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// The operator's condition types.
const (
	conditionCreated    = "Created"
	conditionRunning    = "Running"
	conditionRestarting = "Restarting"
	conditionSuspended  = "Suspended"
	conditionSucceeded  = "Succeeded"
	conditionFailed     = "Failed"
)

// derivePhases works the phases out afresh from the attempts.
func (s *step) derivePhases() {
	decider, _ := s.job.Success()
	main := s.job.MainContainer()
	var started, restarting, renewing, deciderRuns bool
	for _, r := range s.replicas {
		started = started || r.hasStarted(main)
		if r.ended() || !s.run.Admitted {
			continue
		}
		a := r.latest(main)
		running := a != nil && a.State == store.AttemptRunning
		switch {
		case running && r.unseen:
			r.Phase = store.ReplicaUnknown
		case running:
			r.Phase = store.ReplicaRunning
		default:
			r.Phase = store.ReplicaPending
		}
		deciderRuns = deciderRuns || running && r.Role == decider
		renewing = renewing || r.Renewal != nil || !running && r.Restarts > 0 && !r.hasStarted(main)
		restarting = restarting || renewing || !running && r.Restarts > 0
	}

	switch {
	case s.run.Verdict != nil:
		s.run.Phase = s.run.Verdict.Phase
	case !s.run.Admitted && s.seen.Desire.Suspend:
		s.run.Phase = store.Suspended
	case !s.run.Admitted:
		s.run.Phase = store.Queued
	case restarting:
		s.run.Phase = store.Restarting
	case started && !s.run.Launching:
		s.run.Phase = store.Running
	default:
		s.run.Phase = store.Starting
	}
	if s.run.Verdict == nil && deciderRuns && s.run.Leaving == "" && !renewing && !s.run.Launching {
		s.setCondition(conditionRunning, true, spec.Running, "", 0)
	}
}

func (s *step) setCondition(kind string, status bool, outcome spec.Outcome, role string, count int) {
	reason, message := s.job.Condition(outcome, role, count)
	s.putCondition(kind, status, reason, message)
}

// putCondition keeps the list as the operator does: one entry a type, the
// latest change last, and never Running beside Restarting.
func (s *step) putCondition(kind string, status bool, reason, message string) {
	next := store.Condition{Type: kind, Status: "False", Reason: reason, Message: message, LastUpdateTime: s.now, LastTransitionTime: s.now}
	if status {
		next.Status = "True"
	}
	if slices.ContainsFunc(s.run.Conditions, func(c store.Condition) bool {
		return c.Type == kind && c.Status == next.Status && c.Reason == reason
	}) {
		return
	}
	rival := map[string]string{conditionRunning: conditionRestarting, conditionRestarting: conditionRunning}[kind]
	s.run.Conditions = slices.DeleteFunc(s.run.Conditions, func(c store.Condition) bool { return c.Type == kind || c.Type == rival })
	for i, c := range s.run.Conditions {
		if c.Type == conditionRunning && status {
			s.run.Conditions[i].Status = "False"
		}
	}
	s.run.Conditions = append(s.run.Conditions, next)
}

// event records something about the whole job. The pointer lasts until the next event.
func (s *step) event(reason, message string) *store.Event {
	s.Events = append(s.Events, store.Event{Time: s.now, Reason: reason, Message: message})
	return &s.Events[len(s.Events)-1]
}

// replicaEvent records something about a replica, and one attempt of it if a is set.
func (s *step) replicaEvent(r *replica, a *store.Attempt, reason, message string) *store.Event {
	event := s.event(reason, message)
	event.Role, event.Index = r.Role, new(r.Index)
	if a != nil {
		event.Attempt = a.Number
		if a.Container != s.job.MainContainer() {
			event.Container = a.Container
		}
	}
	return event
}
