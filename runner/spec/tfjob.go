package spec

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

const (
	roleChief     = "chief"
	roleEvaluator = "evaluator"
	roleMaster    = "master"
	rolePS        = "ps"
	roleWorker    = "worker"

	successAllWorkers = "AllWorkers"
)

type tfJob struct{}

func (tfJob) traits() traits {
	return traits{
		name:         "TFJob",
		rolesKey:     "tfReplicaSpecs",
		roleTypes:    []string{"Chief", "Evaluator", "Master", "PS", "Worker"},
		deciders:     "a Chief, a Master or a Worker",
		container:    "tensorflow",
		portName:     "tfjob-port",
		port:         2222,
		restart:      RestartNever,
		serviceNames: true,
		workerLeads:  true,
	}
}

type tfJobSpec struct {
	policies
	Roles               replicaSpecs `json:"tfReplicaSpecs"`
	SuccessPolicy       string       `json:"successPolicy,omitempty"`
	EnableDynamicWorker bool         `json:"enableDynamicWorker,omitempty"`
}

func (tfJob) newSpec() kindSpec { return &tfJobSpec{} }

func (tfJob) specOf(j *Job, roles replicaSpecs, policy runPolicy) kindSpec {
	s := &tfJobSpec{policies: policies{RunPolicy: policy}, Roles: roles, EnableDynamicWorker: j.DynamicWorker}
	if j.AllWorkers {
		s.SuccessPolicy = successAllWorkers
	}
	return s
}

func (s *tfJobSpec) shared() (replicaSpecs, *policies) { return s.Roles, &s.policies }

func (s *tfJobSpec) check(r *reader, job *Job, spec *place, _ rolePlaces) {
	oneOf(r, spec.Key("successPolicy"), s.SuccessPolicy, successAllWorkers)
	roles := spec.Key(tfJob{}.traits().rolesKey)
	chief, master := job.Role(roleChief) != nil, job.Role(roleMaster) != nil
	if chief && master {
		r.refuse(roles, "has both a Chief and a Master; keep one of them")
	}
	if (chief || master) && job.AllWorkers {
		r.inform(spec.Key("successPolicy"), Ignored, "has no effect in a job with a Chief or a Master, whose success ends the job")
	}
	if job.DynamicWorker && (chief || master) {
		r.warn(spec.Key("enableDynamicWorker"), Changed, "gives a Chief or a Master a TF_CONFIG with no peers in it, as on a cluster")
	}
	if job.DynamicWorker && job.count(rolePS) > 1 {
		r.warn(spec.Key("enableDynamicWorker"), Changed, "gives each PS after the first a TF_CONFIG whose index is outside its own list of one, as on a cluster")
	}
}

func (s *tfJobSpec) apply(j *Job) {
	j.AllWorkers = s.SuccessPolicy == successAllWorkers
	j.DynamicWorker = s.EnableDynamicWorker
}

func (tfJob) success(j *Job) (string, Quorum) {
	switch {
	case j.Role(roleChief) != nil:
		return roleChief, All
	case j.Role(roleMaster) != nil:
		return roleMaster, All
	case j.AllWorkers:
		return roleWorker, All
	}
	return roleWorker, First
}

func (tfJob) message(j *Job, o Outcome, roleType string, count int) string {
	if o == ReplicaFailed {
		return fmt.Sprintf("TFJob %s/%s has failed because %d %s replica(s) failed.", j.Namespace, j.Name, count, roleType)
	}
	return progressMessage(j, o)
}

// tfConfig and sparseCluster have their fields in the order that the operator writes them.
type tfConfig struct {
	Cluster any `json:"cluster"`
	Task    struct {
		Type  string `json:"type"`
		Index int    `json:"index"`
	} `json:"task"`
	Environment string `json:"environment,omitempty"`
}

type sparseCluster struct {
	Worker map[int]string `json:"worker"`
	PS     []string       `json:"ps"`
}

func (k tfJob) env(j *Job, r Replica, container string, peers peers) []corev1.EnvVar {
	if container != k.traits().container || j.size() == 1 {
		return nil
	}
	cluster := map[string][]string{}
	for _, role := range j.Roles {
		addresses := make([]string, role.Replicas)
		for index := range addresses {
			addresses[index] = peers.locate(Replica{Role: role.Name, Index: index}).address()
		}
		cluster[role.Name] = addresses
	}
	config := tfConfig{Cluster: cluster, Environment: "cloud"}
	if j.DynamicWorker {
		config = tfConfig{Cluster: sparse(r, peers.locate(r).address(), cluster[rolePS])}
	}
	config.Task.Type, config.Task.Index = r.Role, r.Index
	value, _ := json.Marshal(config) // Strings and numbers always encode.
	return []corev1.EnvVar{{Name: "TF_CONFIG", Value: string(value)}}
}

// sparse is what a replica sees of a job with dynamic workers.
func sparse(r Replica, own string, servers []string) sparseCluster {
	cluster := sparseCluster{Worker: map[int]string{}, PS: []string{}}
	switch r.Role {
	case roleWorker:
		cluster.Worker[r.Index], cluster.PS = own, servers
	case rolePS:
		cluster.PS = []string{own}
	}
	return cluster
}
