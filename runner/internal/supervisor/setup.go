package supervisor

import (
	"encoding/json"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tfrun/tfrun/runner/internal/claim"
	"github.com/tfrun/tfrun/runner/internal/fault"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/internal/statedir"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// Setup is all that is decided when a run is submitted. It is stored once, and
// is enough for any process to supervise the run.
type Setup struct {
	Job *spec.Job `json:"job"`
	// Submitted is the job before --fit, if that changed it.
	Submitted *spec.Job `json:"submitted,omitempty"`
	// Digests tell whether the job's ConfigMaps and Secrets are still the same.
	Digests map[string]string `json:"digests,omitempty"`

	Options lifecycle.Options `json:"options"`
	Local   pod.Local         `json:"local"`
	// Machines are those of the Nodes.
	Machines []node.Machine   `json:"machines"`
	Nodes    []scheduler.Node `json:"nodes"`
	// NodeList says that the nodes' labels and taints count.
	NodeList bool `json:"nodeList,omitempty"`
	// HostNetwork gives each replica a reserved port instead of an address, even on one machine.
	HostNetwork bool `json:"hostNetwork,omitempty"`
	// NodeTimeout is how long an engine may be away before the job fails. Zero means five minutes.
	NodeTimeout time.Duration `json:"nodeTimeout,omitempty"`

	Priority    int         `json:"priority,omitempty"`
	Preempt     bool        `json:"preempt,omitempty"`
	UseBusyGPUs bool        `json:"useBusyGPUs,omitempty"`
	Owner       claim.Owner `json:"owner"`
	// Artifacts is the directory for the run's report, if one is wanted.
	Artifacts string `json:"artifacts,omitempty"`
}

// Secrets are the part of a setup that never enters the store.
type Secrets struct {
	// Objects has the ConfigMaps too, which are as large and as short-lived.
	Objects spec.Objects `json:"objects"`
	// Environ is the submitter's, for the process engine. It often holds tokens.
	Environ []string `json:"environ,omitempty"`
}

// Lifecycle is the job as package lifecycle sees it.
func (s *Setup) Lifecycle() lifecycle.Job {
	return lifecycle.Job{Job: s.Job, Options: s.Options, Isolated: s.Local.Isolated}
}

// Gang is the job as the scheduler sees it.
func (s *Setup) Gang(id string) scheduler.Gang {
	gang := scheduler.Gang{
		ID: id, Name: s.Job.Name, Namespace: s.Job.Namespace, Nodes: s.Nodes,
		Priority: s.Priority, Preempt: s.Preempt, UseBusyGPUs: s.UseBusyGPUs, GPUShare: s.Local.GPUShare,
	}
	for _, role := range s.Job.Roles {
		task := scheduler.Task{Requests: scheduler.Resources{}}
		for name, amount := range role.Requests() {
			if task.Requests[string(name)] = amount.Value(); name == corev1.ResourceCPU {
				task.Requests[scheduler.CPU] = amount.MilliValue()
			}
		}
		if pod := role.Template.Spec; s.NodeList {
			task.Rules = &scheduler.Rules{NodeSelector: pod.NodeSelector, Affinity: pod.Affinity, Tolerations: pod.Tolerations}
		}
		for index := range role.Replicas {
			replica := spec.Replica{Role: role.Name, Index: index}
			task.Name, task.Labels = replica.String(), s.Job.PodLabels(replica)
			gang.Tasks = append(gang.Tasks, task)
		}
	}
	return gang
}

// WantsGPUs reports whether any replica asks for one.
func (s *Setup) WantsGPUs() bool {
	return slices.ContainsFunc(s.Job.Roles, func(role spec.Role) bool {
		gpus := role.Requests()[spec.ResourceGPU]
		return role.Replicas > 0 && !gpus.IsZero()
	})
}

// EngineKind is that of every machine's engine.
func (s *Setup) EngineKind() string { return s.Machines[0].Engine.Kind }

// UsesHostNetwork reports whether a placement needs ports in place of a private network, which lies on one machine.
func (s *Setup) UsesHostNetwork(placement []scheduler.Holding) bool {
	return s.HostNetwork || slices.ContainsFunc(placement, func(h scheduler.Holding) bool { return h.Machine != placement[0].Machine })
}

// Pods describes the containers of a run that has been placed.
func (s *Setup) Pods(record store.Record, secrets Secrets) *pod.Gang {
	allocatable := map[string]corev1.ResourceList{}
	for _, n := range s.Nodes {
		allocatable[n.Name] = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(n.Capacity[scheduler.CPU], resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(n.Capacity[scheduler.Memory], resource.BinarySI),
		}
	}
	pods := &pod.Gang{
		Job: s.Job, Local: s.Local, Objects: secrets.Objects, Replicas: record.Replicas, Subnet: record.Run.Subnet,
		Allocatable: allocatable, Machines: map[string]pod.Machine{},
	}
	for _, m := range s.Machines {
		pods.Machines[m.ID] = pod.Machine{Address: m.Address, Interface: m.Interface, Remote: m.Remote()}
	}
	for _, f := range s.Options.Faults {
		if f.Action == fault.OOM {
			pods.LargeShm = append(pods.LargeShm, f.Replica) // for oomScript to fill
		}
	}
	return pods
}

func writeSecrets(dir statedir.Dir, id string, secrets Secrets) error {
	data, err := json.Marshal(secrets)
	if err != nil {
		return err
	}
	return os.WriteFile(dir.Secrets(id), data, 0o600)
}

func readSecrets(dir statedir.Dir, id string) (Secrets, error) {
	var secrets Secrets
	data, err := os.ReadFile(dir.Secrets(id))
	if err == nil {
		err = json.Unmarshal(data, &secrets)
	}
	return secrets, err
}
