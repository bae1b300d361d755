package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/store"
)

const (
	// usualGrace is Kubernetes' default.
	usualGrace = 30 * time.Second
	// shortGrace is for replicas whose work is over: a PS usually ignores the
	// signal, and must not cost every run the usual grace.
	shortGrace = 2 * time.Second
	// ephemeralGrace leaves time to clean up within the 7 s that CI systems
	// allow after a signal. Each further replica takes removalTime of it.
	ephemeralGrace = 5 * time.Second
	removalTime    = 200 * time.Millisecond
	// graceAfterHook is kept for the signal when a preStop hook uses up the rest.
	graceAfterHook = 2 * time.Second
)

// stopPod decides to end every container of a replica.
func (s *step) stopPod(r *replica) {
	grace := shortGrace
	if s.run.Leaving != "" || s.run.Verdict != nil && s.run.Verdict.Phase == store.Cancelled {
		grace = usualGrace
	}
	for i := range r.Attempts {
		switch a := &r.Attempts[i]; a.State {
		case store.AttemptPlanned, store.AttemptStarting:
			a.State = store.AttemptAbandoned
		case store.AttemptRunning:
			s.stopAttempt(r, a, store.Stop{Reason: ReasonStopped}, nil, grace)
		}
	}
	if s.run.Verdict != nil && !r.ended() && r.quiet() {
		r.Phase, r.Renewal = store.ReplicaStopped, nil
	}
}

func (s *step) stopUnhealthy(r *replica) {
	for i := range r.Attempts {
		a := &r.Attempts[i]
		if health := s.seen.Health[r.nameOf(a)]; a.State == store.AttemptRunning && health.Reason != "" {
			s.stopAttempt(r, a, store.Stop{Reason: health.Reason, Message: health.Message}, health.GraceSeconds, usualGrace)
		}
	}
}

// stopAttempt records the decision to stop. A later one can only bring the kill forward.
func (s *step) stopAttempt(r *replica, a *store.Attempt, stop store.Stop, ownGrace *int64, grace time.Duration) {
	slot := r.slot(a.Container)
	if a.Stop != nil && a.Stop.Reason == ReasonEvicted {
		grace = usualGrace
	}
	if set := cmp.Or(ownGrace, r.role.Template.Spec.TerminationGracePeriodSeconds); set != nil {
		grace = seconds(*set)
	}
	stop.Firm = grace == 0
	if s.job.Ephemeral && stop.Reason == ReasonStopped {
		grace, stop.Firm = min(grace, max(ephemeralGrace-time.Duration(len(s.replicas)-1)*removalTime, shortGrace)), true
	}
	stop.At, stop.KillAt = s.now, s.now.Add(grace)
	if c := s.seen.Desire.Cancel; c != nil && !c.KillAt.IsZero() && c.KillAt.Before(stop.KillAt) {
		stop.KillAt, stop.Firm = c.KillAt, true
	}

	switch {
	case a.Stop == nil:
		a.Stop = &stop
		if stop.Reason != ReasonStopped && stop.Reason != ReasonEvicted {
			s.replicaEvent(r, a, stop.Reason, stop.Message).Warning = true
		}
		if slot.Kind != pod.Holder {
			left := max(stop.KillAt.Sub(s.now), 0).Round(time.Second)
			s.replicaEvent(r, a, "Stopping", fmt.Sprintf("stopping, with %s of grace", left))
		}
	case stop.KillAt.Before(a.Stop.KillAt):
		sooner := *a.Stop
		sooner.KillAt, sooner.Firm = stop.KillAt, stop.Firm
		a.Stop = &sooner
	}
}

// signal carries out a replica's stops. Sidecars go after what was started
// later than they were, and the holder goes last.
func (s *step) signal(r *replica) {
	laterStopping := false
	for _, slot := range slices.Backward(r.slots) {
		a := r.latest(slot.Name)
		if a == nil || a.State != store.AttemptRunning || a.Stop == nil {
			continue
		}
		switch {
		case slot.Kind == pod.Holder && !laterStopping, s.reached(s.killTime(r, slot, a)):
			s.act(Kill, r, a)
		case slot.Kind == pod.Main, slot.Kind == pod.Plain, !laterStopping:
			s.act(Stop, r, a)
		}
		laterStopping = true
	}
}

// killTime leaves a moment for the signal after a preStop hook that used up the grace period.
func (s *step) killTime(r *replica, slot pod.Slot, a *store.Attempt) time.Time {
	if slot.PreStop() == nil || a.Stop.Firm {
		return a.Stop.KillAt
	}
	hookEnd := cmp.Or(s.seen.Health[r.nameOf(a)].PreStopEnded, a.Stop.KillAt)
	return slices.MaxFunc([]time.Time{a.Stop.KillAt, hookEnd.Add(graceAfterHook)}, time.Time.Compare)
}

// hookDeadline is when a preStop hook is given up on. A firm stop keeps some of its time for the signal.
func hookDeadline(stop *store.Stop) time.Time {
	if !stop.Firm {
		return stop.KillAt
	}
	return stop.KillAt.Add(-min(graceAfterHook, stop.KillAt.Sub(stop.At)/2))
}
