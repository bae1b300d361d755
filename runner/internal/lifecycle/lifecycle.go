// Package lifecycle decides what happens next to a run. It is pure: the
// supervisor observes, calls Next, stores the new record, and only then acts.
//
// Actions follow from the record and the observation alone, so one that was
// lost in a crash is simply asked for again.
package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/fault"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// Job is a job together with how this run of it is to be handled.
type Job struct {
	*spec.Job
	Options
	// Isolated is the engine's: without it, no pod has a holder.
	Isolated bool
}

// Options are the user's choices for one run. They are stored with it.
type Options struct {
	RestartGang bool          `json:"restartGang,omitempty"`
	Drain       time.Duration `json:"drain,omitempty"`
	// Keep leaves the stopped containers in the engine.
	Keep bool `json:"keep,omitempty"`
	// Ephemeral runs end with the command that started them, and stop quickly.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// QueueTimeout, if not nil, bounds each wait for capacity.
	QueueTimeout *time.Duration `json:"queueTimeout,omitempty"`
	Faults       []fault.Fault  `json:"faults,omitempty"`
}

// Observed is all that is known beyond the record.
type Observed struct {
	Desire store.Desire
	// Snapshots is by machine. It lacks one whose engine didn't answer.
	Snapshots map[string]engine.Snapshot
	// Logged names the containers whose output is all stored.
	Logged map[string]bool
	// Health is by container name.
	Health map[string]Health
	// Injections has one entry for each of Options.Faults.
	Injections []Injection
	// Breakdown ends the run.
	Breakdown *Breakdown
	// Displaced, if set, is why the run's holdings are no longer its own.
	Displaced string
	// Released has the machines whose engines have nothing left of the run.
	Released map[string]bool
	// GivenUp has the machines whose engines have been waited for long enough.
	GivenUp map[string]bool
}

// Health is what the hooks and probes of a running container have found.
type Health struct {
	Hooked  bool // its postStart hook is done
	Started bool // its startup probe has passed too
	Ready   bool
	// Reason, if set, is why the container must be stopped.
	Reason, Message string
	// GraceSeconds is the failed probe's own grace period.
	GraceSeconds *int64
	PreStopEnded time.Time
}

// Breakdown is a failure that isn't the job's own: that of an engine, a node or tfrun.
type Breakdown struct{ Reason, Message string }

// Step is the outcome of one decision.
type Step struct {
	Record  store.Record
	Events  []store.Event
	Actions []Action
	// Wake is when to decide again even if nothing is observed, or zero.
	Wake time.Time
}

// Action is one thing to ask of the engine. Those of one replica must be done
// in their order; the rest may run at once.
type Action struct {
	Verb    Verb
	Machine string
	ID      engine.ID
	// Name is the container's. It is not ID.Name() for a stray.
	Name string
	// HookUntil is, for Stop, when to give up on the preStop hook.
	HookUntil time.Time
	// Scratch is, for RemoveVolumes, the store.Replica.Scratch that they were made for.
	Scratch int
	// Fault is, for Inject and Lift, an index of Options.Faults.
	Fault int
	// Event is to be recorded once the action is done.
	Event *store.Event
}

// Verb is a kind of action.
type Verb string

// The actions. Release removes all that the engine has of the run, but for what Options.Keep spares.
const (
	Create        Verb = "create"
	Start         Verb = "start"
	Stop          Verb = "stop"
	Kill          Verb = "kill"
	Remove        Verb = "remove"
	RemoveVolumes Verb = "remove the volumes of"
	Release       Verb = "release"
	Inject        Verb = "inject a fault into"
	Lift          Verb = "lift the fault of"
)

// Next takes a run one step on. It leaves its arguments as they are.
func Next(job Job, record store.Record, seen Observed, now time.Time) Step {
	s := begin(job, record, now)
	s.observe(seen)

	if seen.Breakdown != nil {
		s.failFrom(*seen.Breakdown)
	}
	if s.run.Admitted {
		s.checkEpochs()
		s.recordStarts()
		s.recordExits()
	}
	s.checkDeadline(now)
	s.checkCancel()

	if s.run.Admitted {
		s.checkLeaving()
		s.injectFaults()
		s.drive()
	} else {
		s.waitInQueue()
	}
	s.derivePhases()
	return s.Step
}

// step is one decision in the making.
type step struct {
	Step
	job        Job
	run        *store.Run
	replicas   []*replica
	seen       Observed
	containers map[string]engine.Status
	now        time.Time
}

func begin(job Job, record store.Record, now time.Time) *step {
	s := &step{job: job, now: now}
	s.Record = store.Record{Run: record.Run, Replicas: slices.Clone(record.Replicas)}
	s.run = &s.Record.Run
	s.run.Conditions, s.run.Epochs = slices.Clone(s.run.Conditions), maps.Clone(s.run.Epochs)
	s.run.Faults = slices.Clone(s.run.Faults)

	slots := map[string][]pod.Slot{}
	for i := range job.Roles {
		slots[job.Roles[i].Name] = pod.Slots(job.Job, &job.Roles[i], job.Isolated)
	}
	for i := range s.Record.Replicas {
		r := &s.Record.Replicas[i]
		r.Attempts = slices.Clone(r.Attempts)
		s.replicas = append(s.replicas, &replica{Replica: r, run: s.run.ID, role: job.Role(r.Role), slots: slots[r.Role]})
	}
	return s
}

func (s *step) observe(seen Observed) {
	s.seen = seen
	s.containers = map[string]engine.Status{}
	for _, snapshot := range seen.Snapshots {
		for _, c := range snapshot.Containers {
			s.containers[c.Name] = c
		}
	}
	for _, r := range s.replicas {
		_, answered := seen.Snapshots[r.Machine]
		r.unseen = !answered
	}
}

func (s *step) act(verb Verb, r *replica, a *store.Attempt) {
	action := Action{Verb: verb, Machine: r.Machine, ID: r.id(a), Name: r.nameOf(a)}
	if a.Stop != nil {
		action.HookUntil = hookDeadline(a.Stop)
	}
	s.Actions = append(s.Actions, action)
}

// reached reports whether it is time, and otherwise asks to be woken then.
func (s *step) reached(at time.Time) bool {
	if !s.now.Before(at) {
		return true
	}
	if s.Wake.IsZero() || at.Before(s.Wake) {
		s.Wake = at
	}
	return false
}

// seconds converts a number from a manifest, which may be large enough to overflow.
func seconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(n, century)) * time.Second
}
