package dump

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/spec"
)

// JobKind goes by the main container's name where nothing names the kind.
func (c *Case) JobKind() string {
	if c.Kind == "" && len(c.Pods) > 0 {
		for _, kind := range []string{"TFJob", "PyTorchJob", "XGBoostJob", "JAXJob", "PaddleJob"} {
			name := (&spec.Job{Kind: kind}).MainContainer()
			if slices.ContainsFunc(c.Pods[0].Object.Spec.Containers, func(c corev1.Container) bool { return c.Name == name }) {
				return kind
			}
		}
	}
	return cmp.Or(c.Kind, "TFJob")
}

// MainContainer names the container of a pod whose exit is the replica's.
func (c *Case) MainContainer(pod *corev1.PodSpec) string {
	name := (&spec.Job{Kind: c.JobKind()}).MainContainer()
	if len(pod.Containers) > 0 && !slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == name }) {
		return pod.Containers[0].Name
	}
	return name
}

// Env is the value that a variable has in a pod's regular containers, as far as its spec says.
func (p *Pod) Env(name string) (value string) {
	for _, c := range p.Object.Spec.Containers {
		for _, variable := range c.Env {
			if variable.Name == name {
				value = variable.Value
			}
		}
	}
	return value
}

// Roles are the job's, or else those that its pods and their variables show. Each Type may be in any letter case.
func (c *Case) Roles() []Role {
	if c.Job != nil {
		return c.Job.Roles
	}
	counts, pods := map[string]int{}, map[string]*Pod{}
	for _, pod := range c.Pods {
		counts[pod.Role], pods[pod.Role] = max(counts[pod.Role], pod.Index+1), pod
	}
	if len(c.Pods) > 0 {
		c.Pods[0].countPeers(counts)
	}
	var roles []Role
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		role := Role{Type: name, Replicas: counts[name]}
		if pod := pods[name]; pod != nil {
			role.Restart, role.Template.Spec = string(pod.Object.Spec.RestartPolicy), pod.Object.Spec
		}
		roles = append(roles, role)
	}
	return roles
}

// countPeers raises the counts to what the operator told the pod, since some pods may be gone.
func (p *Pod) countPeers(counts map[string]int) {
	var config struct{ Cluster map[string][]string }
	if json.Unmarshal([]byte(p.Env("TF_CONFIG")), &config) == nil && len(config.Cluster) <= maxContainers {
		for role, hosts := range config.Cluster {
			counts[role] = max(counts[role], len(hosts))
		}
		return
	}
	if strings.HasSuffix(p.Env("MASTER_ADDR"), "-master-0") {
		counts["master"] = max(counts["master"], 1)
	}
	total, _ := strconv.Atoi(cmp.Or(p.Env("PET_NNODES"), p.Env("PADDLE_NNODES"), p.Env("NUM_PROCESSES"), p.Env("WORLD_SIZE")))
	if workers := total - counts["master"]; workers > counts["worker"] {
		counts["worker"] = workers
	}
}
