package spec

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

type paddleJob struct{ masterLed }

func (paddleJob) traits() traits {
	return traits{
		name:       "PaddleJob",
		rolesKey:   "paddleReplicaSpecs",
		roleTypes:  []string{"Master", "Worker"},
		deciders:   "a Master or a Worker",
		container:  "paddle",
		portName:   "master",
		port:       36543,
		restart:    RestartOnFailure,
		exactRoles: true,
		selectors:  true,
	}
}

type paddleJobSpec struct {
	policies
	Roles         replicaSpecs   `json:"paddleReplicaSpecs"`
	ElasticPolicy *ElasticBounds `json:"elasticPolicy,omitempty"`
}

func (paddleJob) newSpec() kindSpec { return &paddleJobSpec{} }

func (paddleJob) specOf(j *Job, roles replicaSpecs, policy runPolicy) kindSpec {
	s := &paddleJobSpec{policies: policies{RunPolicy: policy}, Roles: roles}
	if j.Elastic != nil {
		s.ElasticPolicy = &j.Elastic.ElasticBounds
	}
	return s
}

func (s *paddleJobSpec) shared() (replicaSpecs, *policies) { return s.Roles, &s.policies }

func (s *paddleJobSpec) apply(j *Job) {
	if s.ElasticPolicy != nil {
		j.Elastic = &ElasticPolicy{ElasticBounds: *s.ElasticPolicy}
	}
}

func (*paddleJobSpec) check(*reader, *Job, *place, rolePlaces) {}

func (k paddleJob) env(j *Job, r Replica, _ string, peers peers) []corev1.EnvVar {
	env := variables{}.with(pythonUnbuffered, 1).with("PADDLE_JOB_ID", j.Name).with("PADDLE_NNODES", j.size())
	leadRole, _ := k.success(j)
	lead := Replica{Role: leadRole}
	address := peers.locate(lead).address()
	if r == lead {
		// Paddle's launcher serves the rendezvous when it finds its own address here.
		podIP := &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "status.podIP"}
		env = append(env, corev1.EnvVar{Name: "POD_IP_DUMMY", ValueFrom: &corev1.EnvVarSource{FieldRef: podIP}})
		address = fmt.Sprintf("$(POD_IP_DUMMY):%d", peers.locate(lead).Port)
	}
	env = env.with("PADDLE_MASTER", address)
	switch {
	case leadRole != roleMaster:
		return env
	case r.Role == roleMaster:
		return env.with("PADDLE_SERVER_NUM", 1)
	default:
		return env.with("PADDLE_TRAINER_NUM", 1)
	}
}
