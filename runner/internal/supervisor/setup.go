package supervisor

import (
	"encoding/json"
	"errors"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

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
	Engine  node.Engine       `json:"engine"`
	Nodes   []scheduler.Node  `json:"nodes"`
	// HostNetwork gives each replica a reserved port instead of an address.
	HostNetwork bool `json:"hostNetwork,omitempty"`
	// Boot is the machine's boot id.
	Boot string `json:"boot,omitempty"`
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
	gang := scheduler.Gang{ID: id, Name: s.Job.Name, Namespace: s.Job.Namespace, Nodes: s.Nodes, GPUShare: s.Local.GPUShare}
	for _, role := range s.Job.Roles {
		requests := scheduler.Resources{}
		for name, amount := range role.Requests() {
			if requests[string(name)] = amount.Value(); name == corev1.ResourceCPU {
				requests[scheduler.CPU] = amount.MilliValue()
			}
		}
		for index := range role.Replicas {
			gang.Tasks = append(gang.Tasks, scheduler.Task{Name: spec.Replica{Role: role.Name, Index: index}.String(), Requests: requests})
		}
	}
	return gang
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
	return &pod.Gang{Job: s.Job, Local: s.Local, Objects: secrets.Objects, Replicas: record.Replicas, Subnet: record.Run.Subnet, Allocatable: allocatable}
}

func writeSecrets(dir statedir.Dir, id string, secrets Secrets) error {
	data, err := json.Marshal(secrets)
	if err != nil {
		return err
	}
	return os.WriteFile(dir.Secrets(id), data, 0o600)
}

// readSecrets finds none after the verdict, when none are needed.
func readSecrets(dir statedir.Dir, id string) (Secrets, error) {
	var secrets Secrets
	data, err := os.ReadFile(dir.Secrets(id))
	if errors.Is(err, os.ErrNotExist) {
		return secrets, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &secrets)
	}
	return secrets, err
}
