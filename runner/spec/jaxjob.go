package spec

import corev1 "k8s.io/api/core/v1"

type jaxJob struct{ masterLed }

func (jaxJob) traits() traits {
	return traits{
		name:        "JAXJob",
		rolesKey:    "jaxReplicaSpecs",
		roleTypes:   []string{"Worker"},
		deciders:    "a Worker",
		container:   "jax",
		portName:    "jaxjob-port",
		port:        6666,
		restart:     RestartNever,
		exactRoles:  true,
		selectors:   true,
		workerLeads: true,
	}
}

type jaxJobSpec struct {
	policies
	Roles replicaSpecs `json:"jaxReplicaSpecs"`
}

func (jaxJob) newSpec() kindSpec { return &jaxJobSpec{} }

func (jaxJob) specOf(_ *Job, roles replicaSpecs, policy runPolicy) kindSpec {
	return &jaxJobSpec{policies{RunPolicy: policy}, roles}
}

func (s *jaxJobSpec) shared() (replicaSpecs, *policies) { return s.Roles, &s.policies }

func (*jaxJobSpec) apply(*Job) {}

func (*jaxJobSpec) check(*reader, *Job, *place, rolePlaces) {}

func (jaxJob) success(*Job) (string, Quorum) { return roleWorker, All }

func (jaxJob) env(j *Job, r Replica, _ string, peers peers) []corev1.EnvVar {
	coordinator := peers.locate(Replica{Role: roleWorker})
	return variables{}.with(pythonUnbuffered, 1).
		with("COORDINATOR_PORT", coordinator.Port).with("COORDINATOR_ADDRESS", coordinator.Host).
		with("NUM_PROCESSES", j.size()).with("PROCESS_ID", r.Index)
}
