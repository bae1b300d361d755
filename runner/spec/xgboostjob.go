package spec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

type xgboostJob struct{ masterLed }

func (xgboostJob) traits() traits {
	return traits{
		name:       "XGBoostJob",
		rolesKey:   "xgbReplicaSpecs",
		roleTypes:  []string{"Master", "Worker"},
		deciders:   "a Master",
		container:  "xgboost",
		portName:   "xgboostjob-port",
		port:       9999,
		restart:    RestartNever,
		exactRoles: true,
	}
}

type xgboostJobSpec struct {
	policies
	Roles replicaSpecs `json:"xgbReplicaSpecs"`
}

func (xgboostJob) newSpec() kindSpec { return &xgboostJobSpec{} }

func (xgboostJob) specOf(_ *Job, roles replicaSpecs, policy runPolicy) kindSpec {
	return &xgboostJobSpec{policies{RunPolicy: policy}, roles}
}

func (s *xgboostJobSpec) shared() (replicaSpecs, *policies) { return s.Roles, &s.policies }

func (*xgboostJobSpec) apply(*Job) {}

func (*xgboostJobSpec) check(r *reader, job *Job, _ *place, roles rolePlaces) {
	r.checkOneMaster(job, roles)
}

func (xgboostJob) success(*Job) (string, Quorum) { return roleMaster, All }

func (xgboostJob) env(j *Job, r Replica, _ string, peers peers) []corev1.EnvVar {
	master := peers.locate(Replica{Role: roleMaster})
	env := variables{}.with("MASTER_PORT", master.Port).with("MASTER_ADDR", master.Host).
		with("WORLD_SIZE", j.size()).with("RANK", rank(r)).with(pythonUnbuffered, 1)
	hosts := make([]string, j.count(roleWorker))
	if len(hosts) == 0 {
		return env
	}
	for index := range hosts {
		hosts[index] = peers.locate(Replica{Role: roleWorker, Index: index}).Host
	}
	// There is one variable for all workers' ports. Where they differ, a worker is told its own.
	worker := Replica{Role: roleWorker}
	if r.Role == roleWorker {
		worker = r
	}
	return env.with("WORKER_PORT", peers.locate(worker).Port).with("WORKER_ADDRS", strings.Join(hosts, ","))
}
