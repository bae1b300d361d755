package lifecycle

import (
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/store"
)

// drive asks the engine for whatever brings it in line with the record.
func (s *step) drive() {
	s.removeStrays()
	ending := s.run.Leaving != "" || s.run.Verdict != nil && !s.draining()
	seen := s.seenReplicas()
	for _, r := range seen {
		if ending || r.ended() || r.Renewal != nil {
			s.stopPod(r)
		} else {
			s.stopUnhealthy(r)
		}
		s.signal(r)
	}
	if ending {
		s.release()
		return
	}

	for _, r := range seen {
		s.tidy(r)
	}
	s.renewPods()
	active := slices.DeleteFunc(slices.Clone(seen), func(r *replica) bool { return r.ended() || r.Renewal != nil })
	created := len(seen) == len(s.replicas)
	for _, r := range active {
		created = s.create(r) && created
	}
	// A gang starts only once all of it exists, so that it can still be undone.
	if s.run.Launching && !created {
		return
	}
	starting := false
	for _, r := range active {
		starting = !s.delayed(r) && s.start(r) || starting
	}
	s.run.Launching = s.run.Launching && starting
}

// draining reports whether a job that has succeeded still waits for its workers.
func (s *step) draining() bool {
	verdict := s.run.Verdict
	if verdict.Phase != store.Succeeded || s.seen.Desire.Cancel != nil {
		return false
	}
	return slices.ContainsFunc(s.replicas, func(r *replica) bool {
		// One that waits for a leader that has gone would never start.
		_, waits := s.job.WaitsFor(r.Role)
		return (r.Role == "worker" || r.Role == "evaluator") && !r.ended() && r.Renewal == nil && (!waits || r.hasStarted(s.job.MainContainer()))
	}) && !s.reached(verdict.At.Add(s.job.Drain))
}

// create reports whether all of a replica's planned containers exist already.
func (s *step) create(r *replica) bool {
	created := true
	for i := range r.Attempts {
		a := &r.Attempts[i]
		if _, exists := s.containers[r.nameOf(a)]; !exists && a.State == store.AttemptPlanned {
			s.act(Create, r, a)
			created = false
		}
	}
	return created
}

// start starts the containers whose turn has come, and reports whether there were any.
func (s *step) start(r *replica) bool {
	starting, turn := false, true
	for _, slot := range r.slots {
		a := r.latest(slot.Name)
		c, exists := s.containers[r.nameOf(a)]
		if slot.Kind == pod.Main || slot.Kind == pod.Plain {
			turn = turn && s.leaderIsReady(r)
		}
		if a.State == store.AttemptPlanned && exists && (turn || r.hasStarted(slot.Name)) && s.reached(a.NotBefore) {
			a.State = store.AttemptStarting
		}
		if a.State == store.AttemptStarting && c.State == engine.Created {
			s.act(Start, r, a)
			starting = true
		}
		turn = turn && s.letsNextStart(r, slot, a)
	}
	return starting
}

// leaderIsReady does the work of the init container with which the operator
// makes some roles wait until their leader's name resolves.
func (s *step) leaderIsReady(r *replica) bool {
	id, waits := s.job.WaitsFor(r.Role)
	if !waits {
		return true
	}
	leader := s.replicas[slices.IndexFunc(s.replicas, func(other *replica) bool { return other.Role == id.Role && other.Index == id.Index })]
	a := leader.latest(s.job.MainContainer())
	return a != nil && a.State == store.AttemptRunning && (leader.slot(a.Container).Prompt() || s.seen.Health[leader.nameOf(a)].Ready)
}

func (s *step) letsNextStart(r *replica, slot pod.Slot, a *store.Attempt) bool {
	running, health := a.State == store.AttemptRunning, s.seen.Health[r.nameOf(a)]
	switch slot.Kind {
	case pod.Holder:
		return running
	case pod.Init:
		return a.State == store.AttemptExited && !r.failed(*a)
	case pod.Sidecar:
		return running && (slot.Prompt() || health.Started)
	}
	return slot.PostStart() == nil || health.Hooked || r.hasStarted(slot.Name) && !running
}

// renewPods plans new pods for the replicas whose old ones are gone.
func (s *step) renewPods() {
	gangWaits := slices.ContainsFunc(s.replicas, func(r *replica) bool { return r.Renewal != nil && r.Renewal.Gang && !s.gone(r) })
	for _, r := range s.replicas {
		if r.Renewal == nil || s.run.Verdict != nil || gangWaits || !s.gone(r) || !s.reached(r.Renewal.NotBefore) {
			continue
		}
		s.run.Launching = s.run.Launching || r.Renewal.Gang
		// What would have been a restart in place keeps its volumes.
		if !r.restartsInPlace() {
			id := engine.ID{Run: r.run, Role: r.Role, Index: r.Index}
			s.Actions = append(s.Actions, Action{Verb: RemoveVolumes, Machine: r.Machine, ID: id, Scratch: r.Scratch})
			r.Scratch++
		}
		r.planPod()
	}
}

// gone reports whether the engine has no container of the replica.
func (s *step) gone(r *replica) bool {
	return !r.unseen && !r.has(func(a store.Attempt) bool {
		_, exists := s.containers[r.nameOf(&a)]
		return exists || a.State != store.AttemptExited
	})
}
