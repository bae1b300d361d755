package dump

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Meta is what every object has.
type Meta struct {
	Kind, Namespace, Name, UID string
	Created                    time.Time
	Source                     Source
	version                    int
}

func (m *Meta) meta() *Meta { return m }

// Condition is one entry of an object's status.conditions.
type Condition struct {
	Type, Status, Reason, Message string
	Time                          time.Time
	Source                        Source
}

// Job is a training job of any kind.
type Job struct {
	Meta
	APIVersion string
	Labels     map[string]string
	// Spec is in JSON.
	Spec []byte
	// RolesKey is the field of Spec that has the Roles.
	RolesKey   string
	Roles      []Role
	Conditions []Condition
	Started    time.Time
	// Deadline is activeDeadlineSeconds, or 0.
	Deadline time.Duration
}

// Role is one entry of a job's replica specs.
type Role struct {
	Type, Restart string
	Replicas      int
	Template      corev1.PodTemplateSpec
}

// Pod is a pod of a training job.
type Pod struct {
	Meta
	Object corev1.Pod
	Owner
	// StatusSource is where its status is, and Sources where each container's is.
	StatusSource Source
	Sources      map[string]Source
	Conditions   []Condition
}

// Status is a Node or a PodGroup, of which only the conditions matter.
type Status struct {
	Meta
	Conditions []Condition
}

// ConfigMap is one that a job may use.
type ConfigMap struct {
	Meta
	Data, BinaryData map[string]string
}

// Event is one of either API's shape. It stands for Count occurrences, from First to Last.
type Event struct {
	Meta
	About Meta
	// Container is empty unless the event is about one. Init says that it is an init container.
	Container       string
	Init            bool
	Reason, Message string
	Warning         bool
	First, Last     time.Time
	Count           int
}
