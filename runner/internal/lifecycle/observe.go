package lifecycle

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/store"
)

// Why an attempt ended. The first four are Kubernetes' own words.
const (
	ReasonCompleted  = "Completed"
	ReasonError      = "Error"
	ReasonOOMKilled  = "OOMKilled"
	ReasonStartError = "StartError"
	// ReasonStopped is an end that tfrun asked for.
	ReasonStopped = "Stopped"
	// ReasonInterrupted is an end that someone else asked for. It is never a success.
	ReasonInterrupted = "Interrupted"
)

func (s *step) checkEpochs() {
	for _, r := range s.replicas {
		if _, known := s.run.Epochs[r.Machine]; !known && !r.unseen {
			if s.run.Epochs == nil {
				s.run.Epochs = map[string]string{}
			}
			s.run.Epochs[r.Machine] = s.seen.Snapshots[r.Machine].Epoch
		}
		if s.engineRestarted(r) {
			s.failFrom(Breakdown{
				Reason:  "EngineRestarted",
				Message: fmt.Sprintf("the container engine of the node %s was restarted, which stopped the job's containers. The training itself did not fail: run it again", r.Node),
			})
		}
	}
}

// engineRestarted makes each exit of the replica an interruption.
func (s *step) engineRestarted(r *replica) bool {
	return !r.unseen && s.run.Epochs[r.Machine] != s.seen.Snapshots[r.Machine].Epoch
}

// seenReplicas are those whose engines answered.
func (s *step) seenReplicas() []*replica {
	return slices.DeleteFunc(slices.Clone(s.replicas), func(r *replica) bool { return r.unseen })
}

func (s *step) recordStarts() {
	for _, r := range s.seenReplicas() {
		for i := range r.Attempts {
			a := &r.Attempts[i]
			c, exists := s.containers[r.nameOf(a)]
			a.Hooked = a.Hooked || s.seen.Health[r.nameOf(a)].Hooked && r.slot(a.Container).PostStart() != nil
			switch {
			case a.State != store.AttemptPlanned && a.State != store.AttemptStarting:
			case exists && c.State != engine.Created:
				a.State, a.StartedAt = store.AttemptRunning, c.StartedAt
				if c.StartError == "" && a.Container != engine.Holder {
					s.replicaEvent(r, a, "Started", "started")
				}
			case !exists && a.State == store.AttemptStarting:
				// It may have run before it vanished, so it counts as an attempt.
				a.State = store.AttemptRunning
			}
		}
	}
}

// exit is a running attempt that has turned out to be over.
type exit struct {
	replica *replica
	attempt int // an index, since reacting to one exit may move the others
	status  engine.Status
}

// recordExits takes exits in the order in which they happened, so that the
// earliest decides however late they are seen.
func (s *step) recordExits() {
	if s.stillLaunching() {
		return
	}
	var exits []exit
	for _, r := range s.seenReplicas() {
		for i := range r.Attempts {
			c, exists := s.containers[r.nameOf(&r.Attempts[i])]
			if !exists {
				c = engine.Status{State: engine.Exited, ExitCode: engine.ExitKilled, Signalled: true, Message: "its container was removed from outside tfrun"}
			}
			// An engine may not know when a start failed.
			if c.FinishedAt.IsZero() || c.StartError != "" {
				c.FinishedAt = s.now
			}
			if r.Attempts[i].State == store.AttemptRunning && c.State == engine.Exited {
				exits = append(exits, exit{r, i, c})
			}
		}
	}
	slices.SortStableFunc(exits, func(a, b exit) int {
		// A tie is a success.
		return cmp.Or(a.status.FinishedAt.Compare(b.status.FinishedAt), cmp.Compare(a.status.ExitCode, b.status.ExitCode))
	})
	for _, e := range exits {
		s.checkDeadline(e.status.FinishedAt)
		a := &e.replica.Attempts[e.attempt]
		s.recordExit(e.replica, a, e.status)
		s.react(e.replica, *a)
	}
}

// stillLaunching holds judgement back until the last replica has been started,
// so that a quick first one can't end the job with half the gang never run.
func (s *step) stillLaunching() bool {
	if !s.run.Launching || s.run.Verdict != nil || s.seen.Desire.Cancel != nil {
		return false
	}
	return slices.ContainsFunc(s.seenReplicas(), func(r *replica) bool {
		return r.has(func(a store.Attempt) bool { return a.State == store.AttemptStarting })
	})
}

func (s *step) recordExit(r *replica, a *store.Attempt, c engine.Status) {
	a.State, a.FinishedAt, a.ExitCode, a.Message = store.AttemptExited, c.FinishedAt, c.ExitCode, c.Message
	if a.StartedAt.IsZero() || c.StartError != "" {
		a.StartedAt = a.FinishedAt
	}
	if a.Stop != nil && !c.Signalled && c.FinishedAt.Before(a.Stop.At) {
		a.Stop = nil // it had ended by itself first
	}

	switch {
	case c.StartError != "":
		a.Reason, a.Message = ReasonStartError, c.StartError
	case a.Stop != nil:
		a.Reason, a.Message = a.Stop.Reason, cmp.Or(a.Message, a.Stop.Message)
	case c.Signalled || s.engineRestarted(r) || a.Container == engine.Holder:
		a.Reason, a.Message = ReasonInterrupted, cmp.Or(a.Message, "it was stopped from outside tfrun")
	case c.ExitCode == 0:
		a.Reason = ReasonCompleted
	case c.OOMKilled || s.starvedByFault(r, a):
		a.Reason = ReasonOOMKilled
	default:
		a.Reason = ReasonError
	}

	switch {
	case a.Reason != ReasonStopped:
		event := s.replicaEvent(r, a, "Exited", fmt.Sprintf("exited with code %d (%s)", a.ExitCode, a.Reason))
		event.Warning = a.Reason != ReasonCompleted
	case a.Container != engine.Holder:
		s.replicaEvent(r, a, "Stopped", fmt.Sprintf("stopped, with code %d", a.ExitCode))
	}
}
