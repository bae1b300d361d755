// Package rebuild makes a manifest from a dump: the job as its pods really
// were, less what the cluster added for its own use.
package rebuild

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/spec"
)

// Job is a dump's job, ready to be written as a manifest.
type Job struct {
	*spec.Job
	// Notes say where it is not what ran.
	Notes []string
	// Digests gives, by image, the reference that pins what the cluster ran.
	Digests map[string]string

	source *dump.Case
	noted  map[string]bool
	// credentials are the values taken out of the job, by their key in its Secret.
	credentials map[string]string
}

type object = map[string]any

// From uses, for each role, the pod of the replica named if that is in the role, and otherwise the first.
func From(c *dump.Case, replica string) (*Job, error) {
	j := &Job{source: c, noted: map[string]bool{}, Digests: map[string]string{}, credentials: map[string]string{}}
	pods := map[string]*dump.Pod{}
	named := func(pod *dump.Pod) bool { return spec.Replica{Role: pod.Role, Index: pod.Index}.String() == replica }
	for _, pod := range c.Pods {
		if other := pods[pod.Role]; len(pod.Object.Spec.Containers) > 0 && (other == nil || !named(other) && (named(pod) || pod.Index < other.Index)) {
			pods[pod.Role] = pod
		}
	}
	written, err := j.object(pods)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(written)
	if err != nil {
		return nil, err
	}
	input, err := spec.Load([]spec.File{{Name: j.FileName(), Data: text}}, spec.Options{})
	if err != nil {
		return nil, err
	}
	j.Job = input.Job
	for _, note := range input.Notes {
		if note.Treatment == spec.Unknown {
			j.note("%s: %s", note.Field, note.Message)
		}
	}
	for i := range j.Roles {
		if role := &j.Roles[i]; pods[role.Name] != nil || c.Job == nil {
			j.dropOperatorEnv(role)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(pods)) {
		j.findDigests(pods[role])
	}
	j.takeCredentials()
	return j, nil
}

// FileName is what messages call the manifest.
func (j *Job) FileName() string { return "the job of " + j.source.Dump.Name }

func (j *Job) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !j.noted[text] {
		j.Notes, j.noted[text] = append(j.Notes, text), true
	}
}

func (j *Job) object(pods map[string]*dump.Pod) (object, error) {
	c := j.source
	fields, roles := object{}, object{}
	if c.Job == nil && len(pods) == 0 {
		return nil, fmt.Errorf("%s has only the events of %s, which don't say what it ran; collect the job or one of its pods too", c.Dump.Name, c.FullName())
	}
	if c.Job == nil {
		fields = guessPolicies(c)
		j.note("the job object is not in the dump, so its runPolicy and successPolicy are unknown, and ExitCode can't be told from Never")
	} else if json.Unmarshal(c.Job.Spec, &fields) != nil || fields == nil {
		return nil, fmt.Errorf("%s: the job has no spec; collect it with kubectl get -o yaml", c.Job.Source)
	}
	size := 0
	for _, role := range c.Roles() {
		name := strings.ToLower(role.Type)
		pod, template := pods[name], *role.Template.DeepCopy()
		if c.Job == nil {
			if role.Type = strings.ToUpper(name[:min(len(name), 1)]) + name[min(len(name), 1):]; name == "ps" {
				role.Type = "PS"
			}
			if pod == nil {
				pod = cmp.Or(pods["worker"], pods[slices.Min(slices.Collect(maps.Keys(pods)))])
				role.Restart = string(pod.Object.Spec.RestartPolicy)
				j.note("no pod of the role %s is in the dump, so it is given the spec of %s", role.Type, pod.Name)
			}
			template.Labels = ownLabels(pod.Object.Labels)
		}
		if pod != nil {
			template.Spec = *pod.Object.Spec.DeepCopy()
		}
		// Many roles may each be given a copy of one pod.
		if size += template.Size(); size > spec.MaxManifestBytes {
			return nil, fmt.Errorf("%s is over a manifest's limit of %d MiB; write the manifest yourself, and use tfrun up", j.FileName(), spec.MaxManifestBytes>>20)
		}
		j.clean(&template.Spec)
		written := object{"replicas": role.Replicas, "template": template}
		if role.Restart != "" {
			written["restartPolicy"] = role.Restart
		}
		roles[role.Type] = written
	}
	fields[dump.RolesKey(c.JobKind())] = roles
	metadata, version := object{"name": c.Name, "namespace": c.Namespace}, "kubeflow.org/v1"
	if c.Job != nil {
		metadata["labels"], version = c.Job.Labels, cmp.Or(c.Job.APIVersion, version)
	}
	return object{"apiVersion": version, "kind": c.JobKind(), "metadata": metadata, "spec": fields}, nil
}

func ownLabels(labels map[string]string) map[string]string {
	labels = maps.Clone(labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, "training.kubeflow.org/") })
	return labels
}

// guessPolicies gives the fields of a job's spec that show in its pods' variables.
func guessPolicies(c *dump.Case) object {
	pod, fields := c.Pods[0], object{}
	if strings.Contains(pod.Env("TF_CONFIG"), `"worker":{`) { // the sparse form
		fields["enableDynamicWorker"] = true
	}
	if c.JobKind() != "PyTorchJob" {
		return fields
	}
	if processes := pod.Env("PET_NPROC_PER_NODE"); processes != "" {
		fields["nprocPerNode"] = processes
	}
	if backend := pod.Env("PET_RDZV_BACKEND"); backend != "" {
		policy := object{"rdzvBackend": backend}
		least, most, _ := strings.Cut(pod.Env("PET_NNODES"), ":")
		_, port, _ := strings.Cut(pod.Env("PET_RDZV_ENDPOINT"), ":")
		for field, text := range map[string]string{"minReplicas": least, "maxReplicas": most, "maxRestarts": pod.Env("PET_MAX_RESTARTS"), "rdzvPort": port} {
			if number, err := strconv.Atoi(text); err == nil {
				policy[field] = number
			}
		}
		fields["elasticPolicy"] = policy
	}
	return fields
}

// dropOperatorEnv takes out the variables that the operator added, which tfrun adds again for each index.
func (j *Job) dropOperatorEnv(role *spec.Role) {
	for i := range role.Template.Spec.Containers {
		c := &role.Template.Spec.Containers[i]
		for _, added := range j.Env(spec.Replica{Role: role.Name}, c.Name, nil) {
			c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == added.Name })
		}
	}
}

func (j *Job) findDigests(pod *dump.Pod) {
	status := pod.Object.Status
	for _, c := range slices.Concat(pod.Object.Spec.InitContainers, pod.Object.Spec.Containers) {
		for _, s := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
			if s.Name != c.Name || s.ImageID == "" || clusterContainer(c) || strings.Contains(c.Image, "@") {
				continue
			}
			if pinned := strings.TrimPrefix(s.ImageID, "docker-pullable://"); strings.Contains(pinned, "@sha256:") {
				j.Digests[c.Image] = cmp.Or(j.Digests[c.Image], pinned)
			} else {
				j.note("the dump has no registry digest for %s, so the image here may not be the one that ran", c.Image)
			}
		}
	}
}

var nameField = regexp.MustCompile(`"name":"([^"]*)"`)

// Manifest writes the job, after the dump's ConfigMaps that it names and that the files don't have.
// Its commands, variables and data pass through hide.
func (j *Job) Manifest(files []spec.File, hide func(string) string) ([]byte, error) {
	job := j.DeepCopy()
	job.Cluster = spec.ClusterPolicy{} // a priority on the cluster is no claim to one here
	for _, c := range containers(job) {
		for _, words := range [][]string{c.Command, c.Args} {
			for i := range words {
				words[i] = hide(words[i])
			}
		}
		for i := range c.Env {
			c.Env[i].Value = hide(c.Env[i].Value)
		}
	}
	written := job.Manifest()
	text, err := json.Marshal(written)
	if err != nil {
		return nil, err
	}
	named, supplied := map[string]bool{}, configMapsIn(files)
	for _, match := range nameField.FindAllSubmatch(text, -1) {
		named[string(match[1])] = true
	}
	var objects []object
	for _, configMap := range j.source.Dump.ConfigMaps {
		if configMap.Namespace != j.Namespace || supplied[configMap.Name] || !named[configMap.Name] {
			continue
		}
		supplied[configMap.Name] = true
		written := j.companion("ConfigMap", configMap.Name, "data", configMap.Data, hide)
		if len(configMap.BinaryData) > 0 {
			written["binaryData"] = asObject(configMap.BinaryData, Unchanged)
		}
		objects = append(objects, written)
	}
	var documents [][]byte
	for _, o := range append(objects, written) {
		text, err := document.WriteYAML(o)
		if err != nil {
			return nil, err
		}
		documents = append(documents, text)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// Unchanged hides nothing.
func Unchanged(text string) string { return text }

func (j *Job) companion(kind, name, field string, data map[string]string, hide func(string) string) object {
	return object{"apiVersion": "v1", "kind": kind, "metadata": object{"name": name, "namespace": j.Namespace}, field: asObject(data, hide)}
}

func asObject(data map[string]string, hide func(string) string) object {
	values := object{}
	for key, value := range data {
		values[key] = hide(value)
	}
	return values
}

func configMapsIn(files []spec.File) map[string]bool {
	names := map[string]bool{}
	for _, file := range files {
		for _, node := range document.Parse(file.Data).Documents {
			root := document.Root(node)
			for _, at := range append(root.Key("items").Items(), root) {
				if at.Key("kind").Text() == "ConfigMap" {
					names[at.Key("metadata", "name").Text()] = true
				}
			}
		}
	}
	return names
}

func containers(job *spec.Job) (list []*corev1.Container) {
	for i := range job.Roles {
		list = append(list, containersOf(&job.Roles[i].Template.Spec)...)
	}
	return list
}

func containersOf(pod *corev1.PodSpec) (list []*corev1.Container) {
	for _, group := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range group {
			list = append(list, &group[i])
		}
	}
	return list
}
