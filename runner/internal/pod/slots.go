package pod

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/spec"
)

// Slot is one container of a pod, which may be started many times.
type Slot struct {
	Name string
	Kind Kind
	// Container is empty for a holder.
	Container *corev1.Container
}

// Kind is the part that a container plays in its pod.
type Kind int

// The kinds of container.
const (
	// Holder keeps the namespaces and memory volumes that the others share.
	Holder Kind = iota
	Init
	// Sidecar is an init container that runs on beside the others.
	Sidecar
	// Main is the one by which the replica is judged.
	Main
	// Plain is any other regular container.
	Plain
)

// Slots lists a role's containers in the order in which they start. A lone
// container has no holder, which would double the cost of starting it.
func Slots(job *spec.Job, role *spec.Role, isolated bool) []Slot {
	pod := &role.Template.Spec
	slots := make([]Slot, 0, 1+len(pod.InitContainers)+len(pod.Containers))
	if isolated && (len(pod.InitContainers)+len(pod.Containers) > 1 || len(memoryVolumes(pod)) > 0) {
		slots = append(slots, Slot{Name: engine.Holder, Kind: Holder, Container: &corev1.Container{}})
	}
	for i := range pod.InitContainers {
		c, kind := &pod.InitContainers[i], Init
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			kind = Sidecar
		}
		slots = append(slots, Slot{Name: c.Name, Kind: kind, Container: c})
	}
	main := job.MainContainer()
	for i := range pod.Containers {
		c, kind := &pod.Containers[i], Plain
		if c.Name == main {
			kind = Main
		}
		slots = append(slots, Slot{Name: c.Name, Kind: kind, Container: c})
	}
	return slots
}

// PostStart is the container's hook of that name, or nil.
func (s Slot) PostStart() *corev1.LifecycleHandler {
	if s.Container.Lifecycle == nil {
		return nil
	}
	return s.Container.Lifecycle.PostStart
}

// PreStop is the container's hook of that name, or nil.
func (s Slot) PreStop() *corev1.LifecycleHandler {
	if s.Container.Lifecycle == nil {
		return nil
	}
	return s.Container.Lifecycle.PreStop
}

// Prompt reports whether the container counts as started and ready as soon as it runs.
func (s Slot) Prompt() bool {
	return s.PostStart() == nil && s.Container.StartupProbe == nil && s.Container.ReadinessProbe == nil
}
