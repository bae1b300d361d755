package spec

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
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

// Listens reports whether peers connect to a replica on its training port, so
// that they would wait for ever if it didn't listen. Outside TensorFlow, they
// all meet at one leader. A TensorFlow chief listens only under some strategies.
func (j *Job) Listens(role string, index int) bool {
	if _, tensorflow := j.kind().(tfJob); tensorflow {
		return role == rolePS || role == roleWorker
	}
	leader, _ := j.Success()
	return role == leader && index == 0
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
	all := j.roleLabels(r.Role)
	if role := j.Role(r.Role); role != nil {
		all = labels.Merge(role.Template.Labels, all)
	}
	all[labelPrefix+"replica-index"] = strconv.Itoa(r.Index)
	if lead, _ := j.Success(); r.Role == lead && (lead != roleWorker || r.Index == 0 && j.kind().traits().workerLeads) {
		all[labelPrefix+"job-role"] = "master"
	}
	return all
}

func (j *Job) roleLabels(role string) labels.Set {
	return labels.Set{
		labelPrefix + "operator-name": strings.ToLower(j.Kind) + "-controller",
		labelPrefix + "job-name":      j.Name,
		labelPrefix + "replica-type":  role,
	}
}

// peers says where the replicas of a job are.
type peers struct {
	job       *Job
	endpoints map[Replica]Endpoint
}

func (p peers) locate(r Replica) Endpoint {
	if endpoint, ok := p.endpoints[r]; ok {
		return endpoint
	}
	if p.job.kind().traits().serviceNames {
		return Endpoint{Host: p.job.serviceName(r), Port: p.job.Port(r.Role)}
	}
	return Endpoint{Host: p.job.PodName(r), Port: p.job.Port(r.Role)}
}

type variables []corev1.EnvVar

func (v variables) with(name string, value any) variables {
	return append(v, corev1.EnvVar{Name: name, Value: fmt.Sprint(value)})
}

// Env is what goes after the user's env in a regular container: the operator's
// variables, and PYTHONUNBUFFERED unless it is set. Peers are named as on a
// cluster, except those that are in endpoints. Like the user's, these variables
// may have a ValueFrom or a $(NAME).
func (j *Job) Env(r Replica, container string, endpoints map[Replica]Endpoint) []corev1.EnvVar {
	env := j.kind().env(j, r, container, peers{j, endpoints})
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
// It has only the resources that tfrun reserves: cpu, memory and extended ones.
func (r *Role) Requests() corev1.ResourceList {
	requests := podresource.PodRequests(&corev1.Pod{Spec: r.Template.Spec}, podresource.PodResourcesOptions{})
	maps.DeleteFunc(requests, func(name corev1.ResourceName, _ resource.Quantity) bool { return !isCounted(name) })
	canonicalResources(requests)
	return requests
}
