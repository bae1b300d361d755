package store

import (
	"fmt"
	"time"
)

// Replica is one index of one role, with every attempt of its containers.
type Replica struct {
	Role       string       `json:"role"`
	Index      int          `json:"index"`
	Phase      ReplicaPhase `json:"phase"`
	Conditions []Condition  `json:"conditions,omitempty"`

	// An index keeps its place while it restarts.
	Machine string   `json:"machine,omitempty"`
	Node    string   `json:"node,omitempty"`
	GPUs    []string `json:"gpus,omitempty"`
	// Port is the training port reserved for it on the host's network.
	Port int `json:"port,omitempty"`

	// Pod counts the times that its containers were all made anew.
	Pod int `json:"pod"`
	// Scratch counts the times that its volumes were emptied too.
	Scratch int `json:"scratch,omitempty"`
	// Renewal is set while the pod is being taken down to be made anew.
	Renewal *Renewal `json:"renewal,omitempty"`
	// Restarts is its share of what backoffLimit bounds.
	Restarts int       `json:"restarts,omitempty"`
	Attempts []Attempt `json:"attempts,omitempty"`
}

// Name is what users know the replica by: worker-1.
func (r *Replica) Name() string { return fmt.Sprintf("%s-%d", r.Role, r.Index) }

// ReplicaPhase is where a replica is in its life.
type ReplicaPhase string

// The phases of a replica. One that tfrun ended is Stopped, not Failed.
const (
	ReplicaPending   ReplicaPhase = "Pending"
	ReplicaRunning   ReplicaPhase = "Running"
	ReplicaSucceeded ReplicaPhase = "Succeeded"
	ReplicaFailed    ReplicaPhase = "Failed"
	ReplicaStopped   ReplicaPhase = "Stopped"
	ReplicaUnknown   ReplicaPhase = "Unknown"
)

// Renewal is a pending replacement of a replica's pod.
type Renewal struct {
	NotBefore time.Time `json:"notBefore"`
	// Gang says that all replicas are replaced together.
	Gang bool `json:"gang,omitempty"`
}

// Attempt is one start of one container.
type Attempt struct {
	Container string `json:"container"`
	// Number counts the starts of this container, from 1, over all pods.
	Number int          `json:"number"`
	Pod    int          `json:"pod"`
	State  AttemptState `json:"state"`
	Node   string       `json:"node,omitempty"`
	GPUs   []string     `json:"gpus,omitempty"`

	NotBefore  time.Time `json:"notBefore,omitzero"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	ExitCode   int       `json:"exitCode,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Message    string    `json:"message,omitempty"`

	// Hooked says that its postStart hook is done, so that it isn't run again.
	Hooked bool `json:"hooked,omitempty"`
	// Stop is set once tfrun has decided to end it.
	Stop *Stop `json:"stop,omitempty"`
}

// Started reports whether the container has run, or been tried.
func (a *Attempt) Started() bool { return a.State == AttemptRunning || a.State == AttemptExited }

// AttemptState is written before the action that it names, and only advances.
type AttemptState string

// The states of an attempt.
const (
	// AttemptPlanned is to be created, and has never been started.
	AttemptPlanned AttemptState = "Planned"
	// AttemptStarting may have been started, so it must not be created again.
	AttemptStarting AttemptState = "Starting"
	AttemptRunning  AttemptState = "Running"
	AttemptExited   AttemptState = "Exited"
	// AttemptAbandoned never ran, and is forgotten once its container is gone.
	AttemptAbandoned AttemptState = "Abandoned"
)

// Stop is tfrun's decision to end an attempt.
type Stop struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message,omitempty"`
	At      time.Time `json:"at"`
	KillAt  time.Time `json:"killAt"`
	// Firm says that not even a slow preStop hook puts the kill off.
	Firm bool `json:"firm,omitempty"`
}
