package spec

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestEnv(t *testing.T) {
	unbuffered := corev1.EnvVar{Name: "PYTHONUNBUFFERED", Value: "1"}
	config := func(value string) corev1.EnvVar { return corev1.EnvVar{Name: "TF_CONFIG", Value: value} }
	const task = `,"task":{"type":"worker","index":0}`
	one := edit("replicas: 2", "replicas: 1")
	for name, test := range map[string]struct {
		text, container string
		endpoints       map[Replica]Endpoint
		want            []corev1.EnvVar
	}{
		"one replica":           {one, "tensorflow", nil, []corev1.EnvVar{unbuffered}},
		"unknown roles not met": {one + "    " + roleLine("Board", ""), "tensorflow", nil, []corev1.EnvVar{unbuffered}},
		"set by the user":       {one + `            env: [{name: PYTHONUNBUFFERED, value: ""}]`, "tensorflow", nil, nil},
		"other container":       {inPod("- {name: b, image: b}"), "b", nil, []corev1.EnvVar{unbuffered}},
		"own port, empty and unknown roles": {
			inContainer("ports: [{name: tfjob-port, containerPort: 7}]") + "    " + roleLine("PS", "replicas: 0, ") + "\n    " + roleLine("Board", ""), "tensorflow", nil,
			[]corev1.EnvVar{config(`{"cluster":{"board":["mnist-board-0.default.svc:2222"],"ps":[],` +
				`"worker":["mnist-worker-0.default.svc:7","mnist-worker-1.default.svc:7"]}` + task + `,"environment":"cloud"}`), unbuffered},
		},
		"endpoints": {
			base, "tensorflow", map[Replica]Endpoint{{"worker", 0}: {"10.0.0.1", 4000}, {"worker", 1}: {"fd00::2", 4001}},
			[]corev1.EnvVar{config(`{"cluster":{"worker":["10.0.0.1:4000","[fd00::2]:4001"]}` + task + `,"environment":"cloud"}`), unbuffered},
		},
		"dynamic without PS": {
			inSpec("enableDynamicWorker: true"), "tensorflow", nil,
			[]corev1.EnvVar{config(`{"cluster":{"worker":{"0":"mnist-worker-0.default.svc:2222"},"ps":null}` + task + `}`), unbuffered},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, mustLoad(t, test.text).Job.Env(Replica{"worker", 0}, test.container, test.endpoints)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestSuccessAndTolerance(t *testing.T) {
	for _, test := range []struct {
		text, role      string
		need            Quorum
		toleratesWorker bool
	}{
		{base, "worker", First, false},
		{inSpec("successPolicy: AllWorkers"), "worker", All, false},
		{inSpec("enableDynamicWorker: true"), "worker", First, true},
		{inRoles(roleLine("Chief", "")), "chief", All, false},
		{inRoles(roleLine("MASTER", "")), "master", All, false},
	} {
		job := mustLoad(t, test.text).Job
		role, need := job.Success()
		wantEqual(t, "role", role, test.role)
		wantEqual(t, "quorum", need, test.need)
		wantEqual(t, "tolerates worker", job.Tolerates("worker"), test.toleratesWorker)
		wantEqual(t, "tolerates ps", job.Tolerates("ps"), false)
		wantEqual(t, "tolerates an unknown role", job.Tolerates("board"), true)
	}
}

func TestNamesAndLabels(t *testing.T) {
	job := mustLoad(t, base+"        metadata: {labels: {team: a, training.kubeflow.org/job-name: b}}\n").Job
	names := []string{"mnist-worker-1", "mnist-worker-1.default", "mnist-worker-1.default.svc", "mnist-worker-1.default.svc.cluster.local"}
	if diff := cmp.Diff(names, job.HostNames(Replica{"worker", 1})); diff != "" {
		t.Error(diff)
	}
	labels := map[string]string{
		"team":                                "a",
		"training.kubeflow.org/job-name":      "mnist",
		"training.kubeflow.org/job-role":      "master",
		"training.kubeflow.org/operator-name": "tfjob-controller",
		"training.kubeflow.org/replica-index": "0",
		"training.kubeflow.org/replica-type":  "worker",
	}
	if diff := cmp.Diff(labels, job.PodLabels(Replica{"worker", 0})); diff != "" {
		t.Error(diff)
	}
	const jobRole = "training.kubeflow.org/job-role"
	wantEqual(t, "worker 1", job.PodLabels(Replica{"worker", 1})[jobRole], "")
	job = mustLoad(t, inRoles(roleLine("Chief", ""))).Job
	wantEqual(t, "chief", job.PodLabels(Replica{"chief", 0})[jobRole], "master")
	wantEqual(t, "worker 0 beside a chief", job.PodLabels(Replica{"worker", 0})[jobRole], "")
}

func TestConditionsBeforeTheVerdict(t *testing.T) {
	job := mustLoad(t, inRoles(roleLine("ps", ""))).Job
	for outcome, want := range map[Outcome]string{
		Created:    "TFJobCreated: TFJob mnist is created.",
		Running:    "TFJobRunning: TFJob default/mnist is running.",
		Restarting: "TFJobRestarting: job mnist is restarting because PS replica(s) failed.",
		Suspended:  "TFJobSuspended: TFJob mnist is suspended.",
		Resumed:    "TFJobResumed: TFJob mnist is resumed.",
	} {
		reason, message := job.Condition(outcome, "ps", 1)
		wantEqual(t, "condition", reason+": "+message, want)
	}
}

func TestRequestsCountInitContainersAndSidecars(t *testing.T) {
	job := mustLoad(t, inContainer("resources: {limits: {cpu: 1, memory: 3Gi, nvidia.com/gpu: 2}}")+`          initContainers:
          - {name: side, image: a, restartPolicy: Always, resources: {requests: {cpu: 500m, memory: 1Gi}}}
          - {name: init, image: a, resources: {limits: {cpu: 4, memory: 1Gi}}}
`).Job
	wantEqual(t, "requests", mustJSON(t, job.Roles[0].Requests()), mustJSON(t, map[string]string{"cpu": "4500m", "memory": "4Gi", "nvidia.com/gpu": "2"}))
}
