package lifecycle

import (
	"fmt"
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/fault"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// ReasonEvicted is what Kubernetes calls the end of a pod that was evicted through its API.
const ReasonEvicted = "EvictionByEvictionAPI"

// Injection is what the supervisor has seen of one of Options.Faults.
type Injection struct {
	// Matched says that a log line has matched its pattern.
	Matched bool
	// Undone says that its pause or partition has been lifted.
	Undone bool
	// Impossible, if set, is why no real OOM kill can be caused.
	Impossible string
}

// injectFaults moves each fault on. One is recorded as fired before it is
// carried out, so it fires once whatever happens to the supervisor.
func (s *step) injectFaults() {
	for i, f := range s.job.Faults {
		r, state := s.replicaNamed(f.Replica), &s.run.Faults[i]
		if state.Over || r.unseen || f.Action == fault.Delay {
			continue
		}
		main := r.latest(s.job.MainContainer())
		running := main != nil && main.State == store.AttemptRunning && main.Stop == nil
		if state.TriggeredAt.IsZero() && running && (f.On == "" || s.seen.Injections[i].Matched) {
			state.TriggeredAt = s.now
		}
		if state.FiredAt.IsZero() && running && !state.TriggeredAt.IsZero() && s.run.Verdict == nil && s.reached(state.TriggeredAt.Add(f.After)) {
			state.FiredAt, state.Attempt = s.now, main.Number
			s.fire(f, r, main)
		}
		if !state.FiredAt.IsZero() {
			s.sustain(i, r, running && main.Number == state.Attempt && s.run.Verdict == nil)
		}
	}
}

func (s *step) fire(f fault.Fault, r *replica, main *store.Attempt) {
	lasting := ", until it ends"
	if f.For > 0 {
		lasting = ", for " + f.For.String()
	}
	s.faultEvent(f, r, main, map[fault.Action]string{
		fault.Kill:      "gets SIGKILL",
		fault.Evict:     "is evicted",
		fault.OOM:       "is made to run out of memory",
		fault.Pause:     "is frozen" + lasting,
		fault.Partition: "is cut off from its peers" + lasting,
	}[f.Action])

	switch f.Action {
	case fault.Kill:
		s.kill(main, "killed by --fault")
	case fault.Evict:
		for i := range r.Attempts {
			stop := store.Stop{Reason: ReasonStopped}
			if &r.Attempts[i] == main {
				stop = store.Stop{Reason: ReasonEvicted, Message: "evicted by --fault"}
			}
			if r.Attempts[i].State == store.AttemptRunning {
				s.stopAttempt(r, &r.Attempts[i], stop, nil, usualGrace)
			}
		}
		// To the operator, the pod has failed as soon as it is being deleted.
		if !s.job.SurvivesEviction(r.Role) {
			reason, message := s.job.Condition(spec.ReplicaFailed, r.Role, 1)
			s.decide(store.Verdict{Phase: store.Failed, Reason: ReasonReplicaFailed, Message: message, ExitCode: exitcode.Failed}, reason)
		}
	}
}

func (s *step) kill(a *store.Attempt, message string) {
	a.Stop = &store.Stop{Reason: ReasonError, Message: message, At: s.now, KillAt: s.now, Firm: true}
}

// sustain keeps a fired fault in force while the attempt that it hit runs on, and then ends it.
func (s *step) sustain(i int, r *replica, running bool) {
	f, state, seen := s.job.Faults[i], &s.run.Faults[i], s.seen.Injections[i]
	main := r.latest(s.job.MainContainer())
	act := func(verb Verb) {
		s.Actions = append(s.Actions, Action{Verb: verb, Machine: r.Machine, ID: r.id(main), Name: fmt.Sprint("fault ", i), Fault: i})
	}
	switch {
	case running && f.Action == fault.OOM && seen.Impossible != "":
		s.faultEvent(f, r, main, "gets SIGKILL as a simulated OOM kill, since "+seen.Impossible)
		s.kill(main, "killed by --fault, to simulate an OOM kill")
	case running && (f.For == 0 || !s.reached(state.FiredAt.Add(f.For))):
		act(Inject)
	case f.Lasts() && main != nil && !seen.Undone:
		act(Lift)
	default:
		if state.Over = true; f.Lasts() && running {
			s.replicaEvent(r, main, "FaultLifted", fmt.Sprintf("is back to normal (--fault %s)", f.Action))
		}
	}
}

// starvedByFault says whether an attempt died of an OOM fault. A busy Docker can miss the kernel's notice.
func (s *step) starvedByFault(r *replica, a *store.Attempt) bool {
	for i, state := range s.run.Faults {
		if f := s.job.Faults[i]; f.Action == fault.OOM && f.Replica == r.Name() && !state.FiredAt.IsZero() && !state.Over {
			return a.ExitCode == engine.ExitKilled && a.Container == s.job.MainContainer()
		}
	}
	return false
}

// delayed holds a replica's first start back, counting from when its peers have started.
func (s *step) delayed(r *replica) bool {
	for i, f := range s.job.Faults {
		state := &s.run.Faults[i]
		if f.Action != fault.Delay || f.Replica != r.Name() || state.Over {
			continue
		}
		if state.FiredAt.IsZero() && !s.run.Launching {
			state.FiredAt = s.now
			s.faultEvent(f, r, nil, fmt.Sprintf("starts %s late", f.For))
		}
		if state.Over = !state.FiredAt.IsZero() && s.reached(state.FiredAt.Add(f.For)); !state.Over {
			return true
		}
	}
	return false
}

// noteUnfired keeps a job that outran its fault from passing for one that survived it.
func (s *step) noteUnfired() {
	for i, f := range s.job.Faults {
		if s.run.Faults[i].FiredAt.IsZero() {
			s.replicaEvent(s.replicaNamed(f.Replica), nil, "FaultMissed", fmt.Sprintf("never got its --fault %s: the job ended first", f.Action)).Warning = true
		}
	}
}

func (s *step) faultEvent(f fault.Fault, r *replica, a *store.Attempt, what string) {
	s.replicaEvent(r, a, "FaultInjected", fmt.Sprintf("%s (--fault %s)", what, f.Action)).Warning = true
}

func (s *step) replicaNamed(name string) *replica {
	return s.replicas[slices.IndexFunc(s.replicas, func(r *replica) bool { return r.Name() == name })]
}
