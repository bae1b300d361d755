package spec

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tfrun/tfrun/runner/internal/document"
)

const (
	apiGroup   = "kubeflow.org"
	apiVersion = apiGroup + "/v1"
)

// object is a job as it is written. Spec holds a pointer to its kind's own type.
type object struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
	Spec       kindSpec          `json:"spec"`
	Status     json.RawMessage   `json:"status,omitempty"`
}

// replicaSpecs are keyed by role, as the user spelt it.
type replicaSpecs map[string]replicaSpec

type replicaSpec struct {
	Replicas      *int64                 `json:"replicas"`
	RestartPolicy RestartPolicy          `json:"restartPolicy"`
	Template      corev1.PodTemplateSpec `json:"template"`
}

type runPolicy struct {
	BackoffLimit          *int32 `json:"backoffLimit,omitempty"`
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds,omitempty"`
	ClusterPolicy
}

// policies are the run policy, and the four of its fields that older
// operators had directly under spec.
type policies struct {
	RunPolicy               runPolicy `json:"runPolicy,omitzero"`
	BackoffLimit            *int32    `json:"backoffLimit,omitempty"`
	ActiveDeadlineSeconds   *int64    `json:"activeDeadlineSeconds,omitempty"`
	CleanPodPolicy          string    `json:"cleanPodPolicy,omitempty"`
	TTLSecondsAfterFinished *int32    `json:"ttlSecondsAfterFinished,omitempty"`
}

// Manifest gives the job as a Kubeflow object. Loading that gives an equal Job.
func (j *Job) Manifest() map[string]any { return plain(j.object()) }

func (j *Job) object() object {
	roles := replicaSpecs{}
	for _, role := range j.Roles {
		roles[role.Type] = replicaSpec{Replicas: new(int64(role.Replicas)), RestartPolicy: role.Restart, Template: role.Template}
	}
	policy := runPolicy{BackoffLimit: j.BackoffLimit, ActiveDeadlineSeconds: j.ActiveDeadlineSeconds, ClusterPolicy: j.Cluster}
	return object{
		APIVersion: cmp.Or(j.APIVersion, apiVersion),
		Kind:       j.Kind,
		Metadata:   metav1.ObjectMeta{Name: j.Name, Namespace: j.Namespace, Labels: j.Labels, Annotations: j.Annotations},
		Spec:       j.kind().specOf(j, roles, policy),
	}
}

// plain gives an object as maps and lists. Neither step can fail: these types
// hold nothing that JSON lacks. kjson keeps whole numbers whole.
func plain(object any) map[string]any {
	data, _ := json.Marshal(object)
	var fields map[string]any
	_ = kjson.Unmarshal(data, &fields)
	return fields
}

func toYAML(object any) ([]byte, error) {
	fields := plain(object)
	delete(fields, "status")
	return document.WriteYAML(fields)
}
