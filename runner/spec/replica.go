package spec

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
)

// ResourceGPU is the resource that tfrun hands out GPUs for.
const ResourceGPU corev1.ResourceName = "nvidia.com/gpu"

const (
	labelPrefix      = "training.kubeflow.org/"
	pythonUnbuffered = "PYTHONUNBUFFERED"
)

// Endpoint is where a replica's peers reach it.
type Endpoint struct {
	Host string
	Port int
}

func (e Endpoint) address() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// MainContainer is the name of the container whose exit is the replica's.
func (j *Job) MainContainer() string { return j.kind().traits().container }

// Port is the port on which a role's replicas train.
func (j *Job) Port(role string) int {
	t := j.kind().traits()
	if main := j.container(role, t.container); main != nil {
		for _, port := range main.Ports {
			if port.Name == t.portName {
				return int(port.ContainerPort)
			}
		}
	}
	return int(t.port)
}

// container finds a regular container of a role, or returns nil.
func (j *Job) container(role, name string) *corev1.Container {
	r := j.Role(role)
	if r == nil {
		return nil
	}
	containers := r.Template.Spec.Containers
	for i := range containers {
		if containers[i].Name == name {
			return &containers[i]
		}
	}
	return nil
}

// HostNames lists every DNS name that a replica has on a cluster, the shortest first.
func (j *Job) HostNames(r Replica) []string {
	pod, service := j.PodName(r), j.serviceName(r)
	return []string{pod, pod + "." + j.Namespace, service, service + ".cluster.local"}
}

func (j *Job) serviceName(r Replica) string { return j.PodName(r) + "." + j.Namespace + ".svc" }

// PodLabels are the labels of a replica's pod: the template's, then the operator's.
func (j *Job) PodLabels(r Replica) map[string]string {
	labels := map[string]string{}
	if role := j.Role(r.Role); role != nil {
		maps.Copy(labels, role.Template.Labels)
	}
	labels[labelPrefix+"operator-name"] = strings.ToLower(j.Kind) + "-controller"
	labels[labelPrefix+"job-name"] = j.Name
	labels[labelPrefix+"replica-type"] = r.Role
	labels[labelPrefix+"replica-index"] = strconv.Itoa(r.Index)
	if lead, _ := j.Success(); r.Role == lead && (lead != roleWorker || r.Index == 0) {
		labels[labelPrefix+"job-role"] = "master"
	}
	return labels
}

// Env is what goes after the user's env in a regular container: the operator's
// variables, and PYTHONUNBUFFERED unless it is set. Peers are named as on a
// cluster, except those that are in endpoints.
func (j *Job) Env(r Replica, container string, endpoints map[Replica]Endpoint) []corev1.EnvVar {
	env := j.kind().env(j, r, container, func(peer Replica) Endpoint {
		if endpoint, ok := endpoints[peer]; ok {
			return endpoint
		}
		return Endpoint{Host: j.serviceName(peer), Port: j.Port(peer.Role)}
	})
	all := env
	if c := j.container(r.Role, container); c != nil {
		all = slices.Concat(c.Env, env)
	}
	if slices.ContainsFunc(all, func(v corev1.EnvVar) bool { return v.Name == pythonUnbuffered }) {
		return env
	}
	return append(env, corev1.EnvVar{Name: pythonUnbuffered, Value: "1"})
}

// Requests is the effective request of one replica, with its init containers, sidecars and overhead.
func (r *Role) Requests() corev1.ResourceList {
	requests := podresource.PodRequests(&corev1.Pod{Spec: r.Template.Spec}, podresource.PodResourcesOptions{})
	canonicalResources(requests)
	return requests
}
