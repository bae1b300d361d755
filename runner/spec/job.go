// Package spec turns manifests into one normalised Job, and knows what the
// training operator does with each kind of job. It has no clock, I/O or randomness.
package spec

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Job is a training job with every default applied. Its JSON form is stored
// with each run, so fields may be added but never renamed.
type Job struct {
	// APIVersion is set only for a job with roles that kubeflow.org/v1 refuses, and is then the one that it was written for.
	APIVersion string `json:"apiVersion,omitempty"`

	Kind        string            `json:"kind"`
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Roles are in the order of their names.
	Roles []Role `json:"roles"`

	// AllWorkers is the success policy of that name.
	AllWorkers            bool   `json:"allWorkers,omitempty"`
	BackoffLimit          *int32 `json:"backoffLimit,omitempty"`
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds,omitempty"`
	// DynamicWorker is a TFJob's enableDynamicWorker.
	DynamicWorker bool `json:"dynamicWorker,omitempty"`
	// NprocPerNode is a PyTorchJob's, and empty for "auto".
	NprocPerNode string         `json:"nprocPerNode,omitempty"`
	Elastic      *ElasticPolicy `json:"elastic,omitempty"`

	Cluster ClusterPolicy `json:"cluster,omitzero"`
}

// ClusterPolicy is the part of a run policy that only a cluster acts on. It is
// kept so that Manifest gives the whole job back.
type ClusterPolicy struct {
	CleanPodPolicy          string            `json:"cleanPodPolicy,omitempty"`
	TTLSecondsAfterFinished *int32            `json:"ttlSecondsAfterFinished,omitempty"`
	Suspend                 bool              `json:"suspend,omitempty"`
	ManagedBy               string            `json:"managedBy,omitempty"`
	SchedulingPolicy        *SchedulingPolicy `json:"schedulingPolicy,omitempty"`
}

// SchedulingPolicy is what the operator passes on to a gang scheduler.
type SchedulingPolicy struct {
	MinAvailable           *int32              `json:"minAvailable,omitempty"`
	MinResources           corev1.ResourceList `json:"minResources,omitempty"`
	Queue                  string              `json:"queue,omitempty"`
	PriorityClass          string              `json:"priorityClass,omitempty"`
	ScheduleTimeoutSeconds *int32              `json:"scheduleTimeoutSeconds,omitempty"`
}

// Role is a set of replicas made from one pod template.
type Role struct {
	// Name is in lower case, as everywhere inside tfrun.
	Name string `json:"name"`
	// Type is how the role is printed: Worker, PS.
	Type     string                 `json:"type"`
	Replicas int                    `json:"replicas"`
	Restart  RestartPolicy          `json:"restart"`
	Template corev1.PodTemplateSpec `json:"template"`
}

// RestartPolicy says which exits of a replica are followed by another attempt.
type RestartPolicy string

// The operator's restart policies.
const (
	RestartNever     RestartPolicy = "Never"
	RestartOnFailure RestartPolicy = "OnFailure"
	RestartAlways    RestartPolicy = "Always"
	RestartExitCode  RestartPolicy = "ExitCode"
)

// Replica is one index of one role.
type Replica struct {
	Role  string
	Index int
}

// String gives the name that users know a replica by: worker-1.
func (r Replica) String() string { return fmt.Sprintf("%s-%d", r.Role, r.Index) }

// Role finds a role by its lower-case name, or returns nil.
func (j *Job) Role(name string) *Role {
	for i := range j.Roles {
		if j.Roles[i].Name == name {
			return &j.Roles[i]
		}
	}
	return nil
}

// Replicas lists the whole gang, by role and then by index.
func (j *Job) Replicas() []Replica {
	var replicas []Replica
	for _, role := range j.Roles {
		for index := range role.Replicas {
			replicas = append(replicas, Replica{Role: role.Name, Index: index})
		}
	}
	return replicas
}

// PodName is the name, and host name, that a replica's pod has on a cluster.
func (j *Job) PodName(r Replica) string { return j.Name + "-" + r.String() }

// DeepCopy gives a job that shares no memory with this one.
func (j *Job) DeepCopy() *Job { return throughJSON(j) }

// throughJSON copies a value. Neither step can fail: a job holds nothing that JSON lacks.
func throughJSON[T any](value T) (copied T) {
	data, _ := json.Marshal(value)
	_ = json.Unmarshal(data, &copied)
	return copied
}

// count is the number of replicas in a role that the job may lack.
func (j *Job) count(role string) int {
	if r := j.Role(role); r != nil {
		return r.Replicas
	}
	return 0
}

// size counts the replicas that train together, which leaves out roles that the kind doesn't have.
func (j *Job) size() int {
	size := 0
	for _, role := range j.Roles {
		if j.knows(role.Name) {
			size += role.Replicas
		}
	}
	return size
}

func (j *Job) knows(role string) bool {
	_, known := j.kind().traits().roleType(role)
	return known
}

// PodField is the path of a role's pod spec in the manifest, for messages.
func (j *Job) PodField(role string) string {
	return fmt.Sprintf("spec.%s.%s.template.spec", j.kind().traits().rolesKey, j.Role(role).Type)
}
