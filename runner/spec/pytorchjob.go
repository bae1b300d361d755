package spec

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const nprocAuto = "auto"

var (
	nprocForm = regexp.MustCompile(`^(auto|cpu|gpu|xpu|[1-9]\d{0,5})$`)
	// launcher matches the programs that start one process for each rank of a pod.
	launcher = regexp.MustCompile(`torchrun|torch\.distributed\.(run|launch)|accelerate|deepspeed|tune run`)
)

type pyTorchJob struct{ masterLed }

func (pyTorchJob) traits() traits {
	return traits{
		name:         "PyTorchJob",
		rolesKey:     "pytorchReplicaSpecs",
		roleTypes:    []string{"Master", "Worker"},
		deciders:     "a Master or a Worker",
		container:    "pytorch",
		portName:     "pytorchjob-port",
		port:         23456,
		restart:      RestartOnFailure,
		exactRoles:   true,
		selectors:    true,
		workerLeads:  true,
		workersAwait: true,
	}
}

type pyTorchJobSpec struct {
	policies
	Roles         replicaSpecs   `json:"pytorchReplicaSpecs"`
	NprocPerNode  string         `json:"nprocPerNode,omitempty"`
	ElasticPolicy *ElasticPolicy `json:"elasticPolicy,omitempty"`
}

func (pyTorchJob) newSpec() kindSpec { return &pyTorchJobSpec{} }

func (pyTorchJob) specOf(j *Job, roles replicaSpecs, policy runPolicy) kindSpec {
	return &pyTorchJobSpec{policies{RunPolicy: policy}, roles, j.NprocPerNode, j.Elastic}
}

func (s *pyTorchJobSpec) shared() (replicaSpecs, *policies) { return s.Roles, &s.policies }

func (s *pyTorchJobSpec) apply(j *Job) { j.NprocPerNode, j.Elastic = s.NprocPerNode, s.ElasticPolicy }

func (s *pyTorchJobSpec) check(r *reader, job *Job, spec *place, roles rolePlaces) {
	r.checkOneMaster(job, roles)
	master, worker := job.Role(roleMaster), job.Role(roleWorker)
	if master != nil && worker != nil && worker.Replicas == 0 {
		r.warn(roles[roleWorker].Key("replicas"), Changed, "the Master runs alone, but a cluster refuses 0 here; remove the role")
	}
	if master == nil && job.Elastic == nil && job.count(roleWorker) > 1 {
		r.warn(roles[roleWorker], Changed, "with no Master and no elasticPolicy, workers get no address and no rank, as on a cluster, "+
			"so they can't find each other; make one of them a Master")
	}

	nprocAt := spec.Key("nprocPerNode")
	if job.NprocPerNode != "" && !nprocForm.MatchString(job.NprocPerNode) {
		r.refuse(nprocAt, `%s is not a number of processes; use auto, cpu, gpu, or a number from 1 in quotes`, quote(job.NprocPerNode))
	}
	if main := job.container(roleMaster, job.MainContainer()); main != nil && processes(job) > 1 &&
		!launcher.MatchString(strings.Join(slices.Concat(main.Command, main.Args), " ")) {
		r.warn(nprocAt, Changed, "makes WORLD_SIZE count processes while RANK counts pods, as on a cluster, "+
			"so a script that torchrun didn't start waits for ever for the other ranks; start it with torchrun")
	}
	if job.Elastic != nil {
		r.checkElastic(job, spec.Key("elasticPolicy"), roles)
	}
}

func (k pyTorchJob) success(j *Job) (string, Quorum) {
	if j.Elastic != nil && j.Role(roleMaster) == nil {
		return roleWorker, Any
	}
	return k.masterLed.success(j)
}

// processes is what the operator takes nprocPerNode for: 1, unless it is a number.
func processes(j *Job) int {
	if count, err := strconv.Atoi(j.NprocPerNode); err == nil {
		return count
	}
	return 1
}

func (pyTorchJob) env(j *Job, r Replica, _ string, peers peers) []corev1.EnvVar {
	env := variables{}.with(pythonUnbuffered, 1)
	if j.Role(roleMaster) != nil {
		master := peers.locate(Replica{Role: roleMaster})
		env = env.with("MASTER_PORT", master.Port).with("PET_MASTER_PORT", master.Port).
			with("MASTER_ADDR", master.Host).with("PET_MASTER_ADDR", master.Host).
			with("WORLD_SIZE", j.size()*processes(j)).
			with("RANK", rank(r)).with("PET_NODE_RANK", rank(r))
	}
	if j.Elastic == nil || j.Elastic.NProcPerNode == nil {
		env = env.with("PET_NPROC_PER_NODE", cmp.Or(j.NprocPerNode, nprocAuto))
	}
	if j.Elastic == nil {
		return env.with("PET_NNODES", j.size())
	}
	return append(env, j.Elastic.env(j, peers)...)
}
