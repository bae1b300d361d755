package lifecycle

import (
	"fmt"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// Submit makes the first record of a run.
func Submit(job Job, id string, now time.Time) Step {
	record := store.Record{Run: store.Run{ID: id, Name: job.Name, Namespace: job.Namespace, CreatedAt: now, QueuedAt: now, Phase: store.Queued}}
	for _, r := range job.Replicas() {
		record.Replicas = append(record.Replicas, store.Replica{Role: r.Role, Index: r.Index, Phase: store.ReplicaPending})
	}
	for range job.Faults {
		record.Run.Faults = append(record.Run.Faults, store.Fault{})
	}
	s := begin(job, record, now)
	s.setCondition(conditionCreated, true, spec.Created, "", 0)
	s.event("Created", fmt.Sprintf("%s %s/%s is recorded as run %s", job.Kind, job.Namespace, job.Name, id))
	return s.Step
}

// Wait records why a queued run doesn't fit. Every replica is told, also one
// that would have fitted alone.
func Wait(job Job, record store.Record, wait store.Wait, now time.Time) Step {
	s := begin(job, record, now)
	if s.run.Wait != nil && *s.run.Wait == wait {
		return s.Step
	}
	s.run.Wait = &wait
	for _, r := range s.replicas {
		condition := store.Condition{
			Type: "PodScheduled", Status: "False", Reason: "Unschedulable", Message: wait.Message, LastTransitionTime: now,
		}
		if len(r.Conditions) > 0 && r.Conditions[0].Status == condition.Status {
			condition.LastTransitionTime = r.Conditions[0].LastTransitionTime
		}
		r.Conditions = []store.Condition{condition}
	}
	s.event("Unschedulable", fmt.Sprintf("%s\nIts place in the queue is %d.", wait.Message, wait.Position))
	return s.Step
}

// Admit gives a queued run its holdings, one for each replica in their order.
func Admit(job Job, record store.Record, holdings []store.Holding, now time.Time) Step {
	s := begin(job, record, now)
	s.run.Admitted, s.run.AdmittedAt, s.run.Launching = true, now, true
	s.run.Phase, s.run.Wait = store.Starting, nil
	for i, r := range s.replicas {
		h := holdings[i]
		r.Machine, r.Node, r.GPUs, r.Port = h.Machine, h.Node, h.GPUs, 0
		if len(h.Ports) > 0 {
			r.Port = h.Ports[0]
		}
		r.Conditions = []store.Condition{{Type: "PodScheduled", Status: "True", LastTransitionTime: now}}
		r.planPod()

		message := "placed on " + h.Node
		if len(h.GPUs) > 0 {
			message += " with " + strings.Join(h.GPUs, ", ")
		}
		s.replicaEvent(r, nil, "Scheduled", message)
	}
	s.event("Admitted", "capacity is reserved for the whole gang")
	return s.Step
}

// waitInQueue is the whole step of a run that holds nothing.
func (s *step) waitInQueue() {
	if limit := s.job.QueueTimeout; limit != nil && s.run.Wait != nil && !s.run.Wait.Preempting && s.reached(s.run.QueuedAt.Add(*limit)) {
		message := fmt.Sprintf("%s %s/%s found no capacity within %s: %s", s.job.Kind, s.job.Namespace, s.job.Name, *limit, s.run.Wait.Message)
		s.decide(store.Verdict{Phase: store.Cancelled, Reason: "QueueTimeout", Message: message, ExitCode: exitcode.QueueTimeout}, string(store.Cancelled))
	}

	switch suspended := s.run.Phase == store.Suspended; {
	case s.run.Verdict != nil:
		for _, r := range s.replicas {
			if !r.ended() {
				r.Phase = store.ReplicaStopped
			}
		}
		s.run.Finished = true
	case s.seen.Desire.Suspend && !suspended:
		for _, r := range s.replicas {
			r.Conditions = nil
		}
		s.run.Wait = nil
		s.setCondition(conditionSuspended, true, spec.Suspended, "", 0)
		s.event("Suspended", "the job is suspended, and holds nothing until it is resumed")
	case !s.seen.Desire.Suspend && suspended:
		s.run.QueuedAt = s.now
		s.setCondition(conditionSuspended, false, spec.Resumed, "", 0)
		s.event("Resumed", "the job is queued again")
	}
}
