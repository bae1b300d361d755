package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

const (
	// firstRetryableCode is where the ExitCode policy draws its line.
	firstRetryableCode = 128
	maxBackoff         = 30 * time.Second
	// backoffReset is how long an attempt must last for the next delay to be zero again.
	backoffReset = 10 * time.Minute
)

// react applies the restart policy to an attempt that has just exited.
func (s *step) react(r *replica, a store.Attempt) {
	if a.Reason == ReasonStopped || r.ended() || r.Renewal != nil || s.run.Leaving != "" {
		return
	}
	slot, failed, over := r.slot(a.Container), r.failed(a), s.run.Verdict != nil
	if over && a.Reason == ReasonInterrupted {
		return
	}
	if failed && slot.Kind != pod.Sidecar {
		s.noteFailure(r, a)
	}

	again := r.role.Restart == spec.RestartAlways || failed && r.role.Restart == spec.RestartOnFailure
	switch {
	case slot.Kind == pod.Init && !failed:
	case slot.Kind == pod.Sidecar, slot.Kind == pod.Plain && again:
		if !over && s.mayRestart(r, a, true) {
			s.restartContainer(r, a)
		}
	case slot.Kind == pod.Plain:
	case over:
		s.endReplica(r, a)
	case a.Reason == ReasonEvicted:
		s.restart(r, a, false)
	case slot.Kind != pod.Holder && again:
		s.restart(r, a, true)
	case failed && r.retryable(slot, a):
		s.restart(r, a, false)
	default:
		s.endReplica(r, a)
	}
}

// failed is false for a container that a probe stopped but that exited 0, as
// on a cluster, unless the kubelet would start it again.
func (r *replica) failed(a store.Attempt) bool {
	switch a.Reason {
	case ReasonCompleted, ReasonStopped:
		return false
	case ReasonInterrupted, ReasonEvicted:
		return true
	}
	return a.ExitCode != 0 || r.restartsInPlace()
}

// retryable reports whether a failure earns a new pod. The operator looks only
// at the main container's code, and retries a pod that failed before it had one.
func (r *replica) retryable(slot pod.Slot, a store.Attempt) bool {
	if r.role.Restart == spec.RestartNever {
		return false
	}
	return slot.Kind != pod.Main || a.ExitCode >= firstRetryableCode || a.Reason == ReasonInterrupted
}

// mayRestart counts a restart against backoffLimit, or fails the job.
//
// The operator sums the restarts of pods that still run, and fails the job as
// the restart in place that reaches the limit begins. It doesn't count new
// pods; tfrun allows as many of those as the limit says.
func (s *step) mayRestart(r *replica, a store.Attempt, inPlace bool) bool {
	if r.role.Restart == spec.RestartNever {
		return true // a sidecar's, which the operator doesn't count
	}
	if a.Reason == ReasonEvicted && r.restartsInPlace() {
		r.Restarts = 0 // they go with the pod, and its replacement isn't counted
		return true
	}
	restarts := 1
	for _, other := range s.replicas {
		if !other.ended() {
			restarts += other.Restarts
		}
	}
	if limit := s.job.BackoffLimit; limit != nil && (restarts > int(*limit) || inPlace && restarts == int(*limit)) {
		if r.failed(a) {
			r.Phase = store.ReplicaFailed
		}
		s.fail(ReasonBackoffLimit, spec.BackoffLimit, r, a)
		return false
	}
	r.Restarts++
	return true
}

func (s *step) restart(r *replica, a store.Attempt, inPlace bool) {
	switch {
	case !s.mayRestart(r, a, inPlace):
	case s.job.RestartGang:
		s.renew(r, a, s.replicas, "restarting the whole gang")
	case inPlace:
		s.restartContainer(r, a)
	default:
		s.renew(r, a, []*replica{r}, "restarting in a new pod")
	}
}

func (s *step) restartContainer(r *replica, a store.Attempt) {
	delay := r.backoff(a.Container)
	r.plan(a.Container).NotBefore = s.now.Add(delay)
	s.replicaEvent(r, &a, "Restarting", "restarting"+after(delay))
}

// renew marks pods to be taken down and made anew, because of one's exit.
func (s *step) renew(cause *replica, a store.Attempt, replicas []*replica, message string) {
	delay := cause.backoff(a.Container)
	for _, r := range replicas {
		r.Phase = store.ReplicaPending
		r.Renewal = &store.Renewal{NotBefore: s.now.Add(delay), Gang: s.job.RestartGang}
	}
	s.setCondition(conditionRestarting, true, spec.Restarting, cause.Role, 1)
	s.replicaEvent(cause, &a, "Restarting", message+after(delay))
}

// backoff is 0, 1, 2, 4 ... seconds, by the container's run of short attempts.
func (r *replica) backoff(container string) time.Duration {
	short := 0
	for _, a := range slices.Backward(r.Attempts) {
		if a.Container != container || a.State != store.AttemptExited {
			continue
		}
		short++
		if a.FinishedAt.Sub(a.StartedAt) >= backoffReset {
			break
		}
	}
	if short <= 1 {
		return 0
	}
	return min(time.Second<<min(short-2, 10), maxBackoff)
}

func after(delay time.Duration) string {
	if delay == 0 {
		return ""
	}
	return fmt.Sprintf(" in %s", delay)
}
