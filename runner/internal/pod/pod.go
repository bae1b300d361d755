// Package pod turns a pod template into engine-neutral containers, doing what
// the kubelet would. It is pure.
package pod

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// defaultShmSize is a cluster's, small as it is: a job that needs more fails there too.
const defaultShmSize = 64 << 20

// Gang is a job as one run has placed it.
type Gang struct {
	Job *spec.Job
	Local
	Objects spec.Objects
	// Replicas are the run's, in their order.
	Replicas []store.Replica
	// Subnet is zero on the host's network.
	Subnet netip.Prefix
	// Allocatable is each node's capacity, which stands in for a limit that isn't set.
	Allocatable map[string]corev1.ResourceList
	// Machines is by id.
	Machines map[string]Machine
	// LargeShm names the replicas whose /dev/shm must hold more than their memory limit.
	LargeShm []string

	spanOnce sync.Once
	spans    bool
}

// Local is what this machine supplies in place of a cluster. It is stored with the run.
type Local struct {
	// Isolated is the engine's.
	Isolated bool `json:"isolated"`
	// Images pins each reference of the job to one image.
	Images map[string]Image `json:"images,omitempty"`
	// Claims has the directory behind each claim and network volume.
	Claims map[string]string `json:"claims,omitempty"`
	// RemoteClaims outrank Claims on their machines.
	RemoteClaims []RemoteClaim `json:"remoteClaims,omitempty"`
	// GPUShare is how many replicas may have the same card, if more than one.
	GPUShare int             `json:"gpuShare,omitempty"`
	Publish  []PublishedPort `json:"publish,omitempty"`
}

// RemoteClaim is a claim's directory on one other machine.
type RemoteClaim struct {
	Machine string `json:"machine"`
	Name    string `json:"name"`
	Dir     string `json:"dir"`
}

// ClaimDir is where a claim is kept on a machine.
func (l Local) ClaimDir(machine, name string) string {
	for _, c := range l.RemoteClaims {
		if c.Machine == machine && c.Name == name {
			return c.Dir
		}
	}
	return l.Claims[name]
}

// Machine is what a pod needs to know of where it runs.
type Machine struct {
	// Address is what replicas on other machines dial, and Interface has it, if that is known.
	Address   netip.Addr
	Interface string
	// Remote says that its loopback is not this machine's.
	Remote bool
}

// PublishedPort makes a replica's port answer on this machine's loopback.
type PublishedPort struct {
	Replica string `json:"replica"`
	Port    int    `json:"port"`
	Local   int    `json:"local"`
}

// Image is the image that a reference stood for when the run was submitted.
type Image struct {
	ID   string `json:"id"`
	User string `json:"user,omitempty"`
}

// pod is one replica of a gang.
type pod struct {
	*Gang
	replica  spec.Replica
	record   *store.Replica
	position int
	role     *spec.Role
	spec     *corev1.PodSpec
	labels   func() map[string]string
}

func (g *Gang) pod(r spec.Replica) pod {
	position := slices.IndexFunc(g.Replicas, func(record store.Replica) bool { return record.Role == r.Role && record.Index == r.Index })
	role := g.Job.Role(r.Role)
	return pod{
		Gang: g, replica: r, record: &g.Replicas[position], position: position, role: role, spec: &role.Template.Spec,
		labels: sync.OnceValue(func() map[string]string { return g.Job.PodLabels(r) }),
	}
}

// Container describes one attempt of one container.
func (g *Gang) Container(id engine.ID) (engine.Container, error) {
	p := g.pod(spec.Replica{Role: id.Role, Index: id.Index})
	return p.container(id, Slots(g.Job, p.role, g.Isolated), p.shared(id), newEnvironment())
}

// Rehearse describes the first replica of each role as the supervisor will, so
// that what can't be started is refused before anything is.
func (g *Gang) Rehearse(run string) (containers []engine.Container, problems []error) {
	made := 0 // All are kept, so they share the limit on text.
	for i := range g.Job.Roles {
		role := &g.Job.Roles[i]
		if role.Replicas == 0 {
			continue
		}
		id := engine.ID{Run: run, Role: role.Name, Attempt: 1}
		p, slots := g.pod(spec.Replica{Role: role.Name}), Slots(g.Job, role, false)
		shared := p.shared(id)
		for _, slot := range slots {
			env := newEnvironment()
			id.Container, env.made = slot.Name, made
			c, err := p.container(id, slots, shared, env)
			if err != nil {
				problems = append(problems, fmt.Errorf("%s: %w", g.Job.PodField(role.Name), err))
			}
			if env.overflows() {
				return containers, problems
			}
			containers, made = append(containers, c), env.made
		}
	}
	return containers, problems
}

func (p pod) container(id engine.ID, slots []Slot, shared engine.Pod, env *environment) (engine.Container, error) {
	slot := slots[slices.IndexFunc(slots, func(s Slot) bool { return s.Name == id.Container })]

	c := engine.Container{ID: id, Pod: shared}
	var err error
	if slot.Kind == Holder {
		c.Mounts, err = p.memoryMounts(id.Run)
		return c, err
	}
	source := slot.Container
	if err := p.setEnv(env, id.Run, slot); err != nil {
		return c, fmt.Errorf("container %s: %w", slot.Name, err)
	}
	if c.Mounts, err = p.mounts(id.Run, source, env); err != nil {
		return c, fmt.Errorf("container %s: %w", slot.Name, err)
	}
	if c.Security, err = p.security(source); err != nil {
		return c, fmt.Errorf("container %s: %w", slot.Name, err)
	}

	c.Image = cmp.Or(p.Images[source.Image].ID, source.Image)
	c.Command, c.Args, c.Env = env.expandAll(source.Command), env.expandAll(source.Args), env.list()
	c.WorkingDir, c.Stdin, c.TTY = source.WorkingDir, source.Stdin, source.TTY
	c.MessagePath = cmp.Or(source.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	c.CPURequestMilli = source.Resources.Requests.Cpu().MilliValue()
	c.CPULimitMilli = source.Resources.Limits.Cpu().MilliValue()
	c.MemoryLimit = source.Resources.Limits.Memory().Value()
	c.GPUs = p.gpus(slots, slot)
	if env.overflows() {
		return engine.Container{ID: id}, fmt.Errorf("container %s: %w", slot.Name, errTooMuchText)
	}
	return c, nil
}

// gpus gives a container its share of the replica's cards. An init container
// ends before the next one starts, so the cards that it had are used again.
func (p pod) gpus(slots []Slot, of Slot) []string {
	cards := p.record.GPUs
	for _, slot := range slots {
		if len(cards) == 0 {
			break
		}
		limit := slot.Container.Resources.Limits[spec.ResourceGPU]
		count := int(min(limit.Value(), int64(len(cards))))
		if slot.Name == of.Name {
			return cards[:count]
		}
		if slot.Kind != Init {
			cards = cards[count:]
		}
	}
	return nil
}

// shared describes what the containers of the pod have in common.
func (p pod) shared(id engine.ID) engine.Pod {
	shared := engine.Pod{
		Hostname: p.hostname(),
		Subnet:   p.Subnet,
		Hosts:    p.hosts(),
		ShmSize:  defaultShmSize,
		HostPID:  p.spec.HostPID,
		HostIPC:  p.spec.HostIPC,
		Sysctls:  p.sysctls(),
	}
	if slices.Contains(p.LargeShm, p.replica.String()) {
		for _, c := range p.spec.Containers {
			if c.Name == p.Job.MainContainer() {
				shared.ShmSize += c.Resources.Limits.Memory().Value()
			}
		}
	}
	if p.Subnet.IsValid() {
		shared.Address = p.address(p.position)
		for _, published := range p.Publish {
			if published.Replica == p.replica.String() && !p.Machines[p.record.Machine].Remote {
				shared.Publish = append(shared.Publish, engine.PublishedPort{Port: published.Port, Local: published.Local})
			}
		}
	}
	for _, a := range p.record.Attempts {
		if a.Container == engine.Holder {
			id.Container, id.Attempt = engine.Holder, a.Number
			shared.Holder = id.Name()
		}
	}
	return shared
}
