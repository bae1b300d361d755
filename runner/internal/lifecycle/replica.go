package lifecycle

import (
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// replica is a replica's record, beside what its template says.
type replica struct {
	*store.Replica
	run   string
	role  *spec.Role
	slots []pod.Slot
	// unseen says that its engine didn't answer, so nothing can be learnt or done.
	unseen bool
}

// AttemptID names the container of an attempt.
func AttemptID(run string, r *store.Replica, a *store.Attempt) engine.ID {
	return engine.ID{Run: run, Role: r.Role, Index: r.Index, Container: a.Container, Attempt: a.Number}
}

func (r *replica) id(a *store.Attempt) engine.ID { return AttemptID(r.run, r.Replica, a) }

func (r *replica) nameOf(a *store.Attempt) string { return r.id(a).Name() }

func (r *replica) slot(container string) pod.Slot {
	return r.slots[slices.IndexFunc(r.slots, func(slot pod.Slot) bool { return slot.Name == container })]
}

// ended reports whether the replica will not run again.
func (r *replica) ended() bool {
	return r.Phase == store.ReplicaSucceeded || r.Phase == store.ReplicaFailed || r.Phase == store.ReplicaStopped
}

// restartsInPlace is true under the policies that the kubelet carries out, within one pod.
func (r *replica) restartsInPlace() bool {
	return r.role.Restart == spec.RestartOnFailure || r.role.Restart == spec.RestartAlways
}

// latest is a container's newest attempt in the current pod, or nil.
func (r *replica) latest(container string) *store.Attempt {
	for i := len(r.Attempts) - 1; i >= 0; i-- {
		if a := &r.Attempts[i]; a.Container == container && a.Pod == r.Pod {
			return a
		}
	}
	return nil
}

// hasStarted reports whether a container has ever started in the current pod.
func (r *replica) hasStarted(container string) bool {
	return r.has(func(a store.Attempt) bool { return a.Container == container && a.Pod == r.Pod && a.Started() })
}

func (r *replica) has(match func(store.Attempt) bool) bool {
	return slices.ContainsFunc(r.Attempts, match)
}

// quiet reports whether nothing of the replica runs, or is about to.
func (r *replica) quiet() bool {
	return !r.has(func(a store.Attempt) bool { return a.State != store.AttemptExited && a.State != store.AttemptAbandoned })
}

// plan adds a container's next attempt. Pointers to earlier attempts go stale.
func (r *replica) plan(container string) *store.Attempt {
	number := 1
	for _, a := range r.Attempts {
		if a.Container == container {
			number = a.Number + 1
		}
	}
	r.Attempts = append(r.Attempts, store.Attempt{
		Container: container, Number: number, Pod: r.Pod, State: store.AttemptPlanned, Node: r.Node, GPUs: r.GPUs,
	})
	return &r.Attempts[len(r.Attempts)-1]
}

// planPod begins a new pod, with an attempt for each of its containers.
func (r *replica) planPod() {
	r.Pod++
	r.Phase, r.Renewal = store.ReplicaPending, nil
	for _, slot := range r.slots {
		r.plan(slot.Name)
	}
}
