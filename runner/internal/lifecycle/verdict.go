package lifecycle

import (
	"fmt"
	"time"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// Why a job failed by its own doing.
const (
	ReasonReplicaFailed = "ReplicaFailed"
	ReasonBackoffLimit  = "BackoffLimitExceeded"
	ReasonDeadline      = "DeadlineExceeded"
)

// endReplica gives a replica its final phase, and the job its verdict if that settles it.
func (s *step) endReplica(r *replica, a store.Attempt) {
	// A pod succeeds only if its plain sidecars haven't failed either.
	for _, slot := range r.slots {
		other := r.latest(slot.Name)
		if !r.failed(a) && slot.Kind == pod.Plain && other != nil && other.State == store.AttemptExited && r.failed(*other) {
			a = *other
		}
	}
	r.Phase = store.ReplicaSucceeded
	if r.failed(a) {
		r.Phase = store.ReplicaFailed
		s.judgeFailure(r, a)
	}
	s.judgeSuccess()
}

func (s *step) judgeFailure(r *replica, a store.Attempt) {
	switch {
	case s.job.BackoffLimit != nil && *s.job.BackoffLimit == 0:
		// The operator tests this limit first, and any failed pod trips it.
		s.fail(ReasonReplicaFailed, spec.BackoffLimit, r, a)
	case r.role.Restart == spec.RestartExitCode:
		s.fail(ReasonReplicaFailed, spec.PermanentExit, r, a)
	case !s.job.Tolerates(r.Role):
		s.fail(ReasonReplicaFailed, spec.ReplicaFailed, r, a)
	}
}

func (s *step) judgeSuccess() {
	role, need := s.job.Success()
	var deciders, succeeded, failed int
	var firstSucceeded bool
	for _, r := range s.replicas {
		if r.Role != role {
			continue
		}
		deciders++
		switch r.Phase {
		case store.ReplicaSucceeded:
			succeeded++
			firstSucceeded = firstSucceeded || r.Index == 0
		case store.ReplicaFailed:
			failed++
		}
	}

	switch {
	case succeeded == deciders, need == spec.First && firstSucceeded, need == spec.Any && succeeded > 0:
		reason, message := s.job.Condition(spec.Succeeded, role, 0)
		s.decide(store.Verdict{Phase: store.Succeeded, Reason: ReasonCompleted, Message: message}, reason)
	case succeeded+failed == deciders:
		// Each failure was tolerated, but nobody is left who could succeed.
		reason, message := s.job.Condition(spec.ReplicaFailed, role, failed)
		s.decide(store.Verdict{
			Phase: store.Failed, Reason: ReasonReplicaFailed, Message: message, ExitCode: exitcode.Failed, Cause: s.run.FirstFailure,
		}, reason)
	}
}

// noteFailure keeps the earliest failure, even one that is seen late. What
// fails after the verdict is a consequence, but for the eviction that caused it.
func (s *step) noteFailure(r *replica, a store.Attempt) {
	first := s.run.FirstFailure
	if first == nil && (s.run.Verdict == nil || a.Reason == ReasonEvicted) || first != nil && a.FinishedAt.Before(first.At) {
		s.run.FirstFailure = failure(r, a)
	}
}

func failure(r *replica, a store.Attempt) *store.Failure {
	return &store.Failure{
		Replica: r.Name(), Container: a.Container, Attempt: a.Number,
		ExitCode: a.ExitCode, Reason: a.Reason, Message: a.Message, At: a.FinishedAt,
	}
}

// fail ends the job because of one exit.
func (s *step) fail(why string, outcome spec.Outcome, r *replica, a store.Attempt) {
	if r.failed(a) {
		s.noteFailure(r, a)
	}
	reason, message := s.job.Condition(outcome, r.Role, 1)
	s.decide(store.Verdict{Phase: store.Failed, Reason: why, Message: message, ExitCode: exitcode.Failed, Cause: failure(r, a)}, reason)
}

func (s *step) failFrom(b Breakdown) {
	s.decide(store.Verdict{Phase: store.Failed, Reason: b.Reason, Message: b.Message, ExitCode: exitcode.Fault}, b.Reason)
}

// checkDeadline fails a job that was still active at that time.
func (s *step) checkDeadline(at time.Time) {
	limit := s.job.ActiveDeadlineSeconds
	if limit == nil || !s.run.Admitted || s.run.Verdict != nil || s.run.Leaving != "" {
		return
	}
	if deadline := s.run.AdmittedAt.Add(seconds(*limit)); s.reached(deadline) && !at.Before(deadline) {
		reason, message := s.job.Condition(spec.Deadline, "", 0)
		s.decide(store.Verdict{Phase: store.Failed, Reason: ReasonDeadline, Message: message, ExitCode: exitcode.Failed}, reason)
	}
}

func (s *step) checkCancel() {
	if c := s.seen.Desire.Cancel; c != nil {
		message := fmt.Sprintf("%s %s/%s was cancelled: %s.", s.job.Kind, s.job.Namespace, s.job.Name, c.Message)
		s.decide(store.Verdict{Phase: store.Cancelled, Reason: c.Reason, Message: message, ExitCode: c.ExitCode}, string(store.Cancelled))
	}
}

// decide gives the run its verdict, unless it has one.
func (s *step) decide(verdict store.Verdict, conditionReason string) {
	if s.run.Verdict != nil {
		return
	}
	verdict.At = s.now
	s.run.Verdict, s.run.Wait = &verdict, nil
	kind := conditionFailed
	if verdict.Phase == store.Succeeded {
		kind = conditionSucceeded
	}
	s.putCondition(kind, true, conditionReason, verdict.Message)
	s.event(string(verdict.Phase), verdict.Message).Warning = verdict.Phase == store.Failed
	s.noteUnfired()
}
