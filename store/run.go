package store

import (
	"net/netip"
	"time"
)

// Run is one submission of a job, from the queue to its verdict. Once it is
// recorded, only its supervisor writes it.
type Run struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Sequence orders the runs of a store by age, whatever the clock did.
	Sequence uint64 `json:"sequence"`
	// Revision rises with every change to the run, its replicas or its events.
	Revision  uint64    `json:"revision"`
	CreatedAt time.Time `json:"createdAt"`
	// Host and Boot name the machine that it was submitted on, and that start of it.
	Host string `json:"host"`
	Boot string `json:"boot"`

	Phase      Phase       `json:"phase"`
	Conditions []Condition `json:"conditions,omitempty"`
	// QueuedAt is when it last joined the queue.
	QueuedAt time.Time `json:"queuedAt"`
	// Wait is set while the run is in the queue and doesn't fit.
	Wait *Wait `json:"wait,omitempty"`

	// Admitted is true for as long as the run has holdings.
	Admitted   bool      `json:"admitted,omitempty"`
	AdmittedAt time.Time `json:"admittedAt,omitzero"`
	// Launching is true until every replica of the gang has been started.
	Launching bool         `json:"launching,omitempty"`
	Subnet    netip.Prefix `json:"subnet,omitzero"`
	// Epochs has each machine's engine's, as first seen after admission.
	Epochs map[string]string `json:"epochs,omitempty"`
	// Released lists the machines on which an admitted run has nothing any more.
	Released []string `json:"released,omitempty"`
	// Leaving is why the gang is giving up its holdings, to be queued again.
	Leaving string `json:"leaving,omitempty"`

	// Faults has the state of each injected fault, in the order of the setup.
	Faults []Fault `json:"faults,omitempty"`

	FirstFailure *Failure `json:"firstFailure,omitempty"`
	// Verdict is stored before any peer is stopped, and never changes.
	Verdict *Verdict `json:"verdict,omitempty"`
	// Finished says that there is nothing more to wait for. A finished run is
	// still Admitted only if its engine couldn't be reached to clean up.
	Finished bool `json:"finished,omitempty"`
	// Abandoned says that the user gave up on that clean-up.
	Abandoned bool `json:"abandoned,omitempty"`
}

// Live reports whether the run needs a supervisor.
func (r *Run) Live() bool { return !r.Finished || r.Admitted }

// Phase is where a run is in its life.
type Phase string

// The phases of a run. The last three are verdicts.
const (
	Queued     Phase = "Queued"
	Starting   Phase = "Starting"
	Running    Phase = "Running"
	Restarting Phase = "Restarting"
	Suspended  Phase = "Suspended"
	Succeeded  Phase = "Succeeded"
	Failed     Phase = "Failed"
	Cancelled  Phase = "Cancelled"
)

// Condition has the form of a Kubernetes condition.
type Condition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason,omitempty"`
	Message            string    `json:"message,omitempty"`
	LastUpdateTime     time.Time `json:"lastUpdateTime,omitzero"`
	LastTransitionTime time.Time `json:"lastTransitionTime,omitzero"`
}

// Wait is a run's place in the queue, counted from 1, and why it is there.
type Wait struct {
	Position int    `json:"position"`
	Message  string `json:"message"`
	// Preempting says that runs are leaving for its sake, and then its wait doesn't time out.
	Preempting bool `json:"preempting,omitempty"`
}

// Verdict is how a run ended.
type Verdict struct {
	Phase    Phase     `json:"phase"`
	Reason   string    `json:"reason"`
	Message  string    `json:"message"`
	ExitCode int       `json:"exitCode"`
	At       time.Time `json:"at"`
	// Cause is the exit that failed the run, which may not be its first failure.
	Cause *Failure `json:"cause,omitempty"`
}

// Failure is one bad exit of one container.
type Failure struct {
	Replica   string    `json:"replica"`
	Container string    `json:"container"`
	Attempt   int       `json:"attempt"`
	ExitCode  int       `json:"exitCode"`
	Reason    string    `json:"reason"`
	Message   string    `json:"message,omitempty"`
	At        time.Time `json:"time"`
}

// Fault is how far an injected fault has come.
type Fault struct {
	TriggeredAt time.Time `json:"triggeredAt,omitzero"`
	FiredAt     time.Time `json:"firedAt,omitzero"`
	// Attempt is the one that it hit.
	Attempt int  `json:"attempt,omitempty"`
	Over    bool `json:"over,omitempty"`
}

// Desire is what other processes ask of a run's supervisor.
type Desire struct {
	Cancel  *Cancel  `json:"cancel,omitempty"`
	Suspend bool     `json:"suspend,omitempty"`
	Preempt *Preempt `json:"preempt,omitempty"`
}

// Preempt asks a run to go back to the queue.
type Preempt struct {
	// By names the run that needs the capacity.
	By string `json:"by"`
	// Admission is the Run.AdmittedAt that is meant, so that a later admission stands.
	Admission time.Time `json:"admission"`
}

// Preempts reports whether the run is to give up its present admission.
func (d Desire) Preempts(run *Run) bool {
	return d.Preempt != nil && d.Preempt.Admission.Equal(run.AdmittedAt)
}

// Cancel asks for a run to end.
type Cancel struct {
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	ExitCode int    `json:"exitCode"`
	// KillAt, if set, cuts every grace period short.
	KillAt time.Time `json:"killAt,omitzero"`
	// Abandon frees the run's holdings even where its engine can't be reached.
	Abandon bool `json:"abandon,omitempty"`
}

// Holding is what one replica has reserved.
type Holding struct {
	Replica string `json:"replica"`
	// Machine is empty for the one that the store belongs to.
	Machine string `json:"machine,omitempty"`
	Node    string `json:"node"`
	// Resources are in thousandths for cpu, and whole units for the rest.
	Resources map[string]int64 `json:"resources,omitempty"`
	GPUs      []string         `json:"gpus,omitempty"`
	Ports     []int            `json:"ports,omitempty"`
}

// Event is something that tfrun saw or decided. Role and Index are absent
// from an event of the whole job.
type Event struct {
	Time      time.Time `json:"time"`
	Reason    string    `json:"reason"`
	Role      string    `json:"role,omitempty"`
	Index     *int      `json:"index,omitempty"`
	Container string    `json:"container,omitempty"`
	Attempt   int       `json:"attempt,omitempty"`
	Message   string    `json:"message"`
	Warning   bool      `json:"warning,omitempty"`
}
