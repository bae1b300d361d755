package spec

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Input is what a set of manifests holds.
type Input struct {
	Job *Job
	// File is the name of the file that has the job, safe to print.
	File    string
	Notes   []Note
	Objects Objects
	// Missing are what the job can't start without, and the input lacks:
	// ConfigMaps, Secrets and keys, and the host paths and claims that are left to be filled in.
	Missing []*Problem
	// Priority is nil unless a PriorityClass applies to the job.
	Priority *int32

	// metadata is the part of the job's metadata that only a cluster acts on. Its namespace is empty if none was written.
	metadata metav1.ObjectMeta
	// companions are the objects that Manifest writes before the job.
	companions []any
}

// Objects hold the data that a job refers to, by name and then by key. An optional object may be absent.
type Objects struct {
	ConfigMaps map[string]map[string][]byte `json:"configMaps,omitempty"`
	Secrets    map[string]map[string][]byte `json:"secrets,omitempty"`
}

// Digests gives a salted hash of each object's data, under a key like "Secret name".
func (in *Input) Digests(salt string) map[string]string {
	digests := map[string]string{}
	for kind, objects := range map[string]map[string]map[string][]byte{kindConfigMap: in.Objects.ConfigMaps, kindSecret: in.Objects.Secrets} {
		for name, data := range objects {
			key := kind + " " + name
			hash := hmac.New(sha256.New, []byte(salt))
			_ = json.NewEncoder(hash).Encode([]any{key, data}) // Bytes always encode, and keys come in order.
			digests[key] = hex.EncodeToString(hash.Sum(nil))
		}
	}
	return digests
}

// Manifest writes YAML for kubectl apply: the input's ConfigMaps, claims and the
// PriorityClasses in use, then job, which is in.Job or a changed copy. It has no Secret.
func (in *Input) Manifest(job *Job) ([]byte, error) {
	written := job.object()
	written.Metadata.Finalizers, written.Metadata.OwnerReferences = in.metadata.Finalizers, in.metadata.OwnerReferences
	if in.metadata.Namespace == "" && job.Namespace == metav1.NamespaceDefault {
		written.Metadata.Namespace = "" // kubectl's context still chooses it
	}
	var documents [][]byte
	for _, object := range append(slices.Clone(in.companions), written) {
		text, err := toYAML(object)
		if err != nil {
			return nil, fmt.Errorf("writing the manifest: %w", err)
		}
		documents = append(documents, text)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}
