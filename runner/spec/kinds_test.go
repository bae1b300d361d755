package spec

import (
	"strings"
	"testing"
)

// These are the rules that no recorded case shows.
func TestEnvOfOtherKinds(t *testing.T) {
	endpoints := map[Replica]Endpoint{{"master", 0}: {"10.0.0.1", 4000}, {"worker", 0}: {"10.0.0.2", 4001}, {"worker", 1}: {"10.0.0.3", 4002}}
	const elastic = "elasticPolicy: {maxReplicas: 4, nProcPerNode: 2, rdzvBackend: etcd, rdzvHost: etcd, rdzvPort: 2379, rdzvId: x, standalone: true, rdzvConf: [{key: a, value: b}, {key: c, value: d}]}"
	for name, test := range map[string]struct {
		text      string
		endpoints map[Replica]Endpoint
		want      string
	}{
		"processes": {jobOf("PyTorchJob", `nprocPerNode: "4"`, "Master=1", "Worker=2"), endpoints,
			"PYTHONUNBUFFERED=1 MASTER_PORT=4000 PET_MASTER_PORT=4000 MASTER_ADDR=10.0.0.1 PET_MASTER_ADDR=10.0.0.1 WORLD_SIZE=12 RANK=2 PET_NODE_RANK=2 PET_NPROC_PER_NODE=4 PET_NNODES=3"},
		"no Master": {jobOf("PyTorchJob", "", "Worker=2"), nil, "PYTHONUNBUFFERED=1 PET_NPROC_PER_NODE=auto PET_NNODES=2"},
		"outside rendezvous": {jobOf("PyTorchJob", elastic, "Worker=2"), endpoints,
			"PYTHONUNBUFFERED=1 PET_RDZV_ENDPOINT=etcd:2379 PET_RDZV_BACKEND=etcd PET_NNODES=4:4 PET_NPROC_PER_NODE=2 PET_RDZV_ID=x PET_RDZV_CONF=a=b,c=d PET_STANDALONE="},
		"rendezvous on a replica": {jobOf("PyTorchJob", "elasticPolicy: {rdzvHost: j-worker-1.default.svc, rdzvPort: 1}", "Worker=2"), endpoints,
			"PYTHONUNBUFFERED=1 PET_NPROC_PER_NODE=auto PET_RDZV_ENDPOINT=10.0.0.3:4002 PET_RDZV_BACKEND=c10d PET_NNODES=2:2"},
		"XGBoost": {jobOf("XGBoostJob", "", "Master=1", "Worker=2"), endpoints,
			"MASTER_PORT=4000 MASTER_ADDR=10.0.0.1 WORLD_SIZE=3 RANK=2 PYTHONUNBUFFERED=1 WORKER_PORT=4002 WORKER_ADDRS=10.0.0.2,10.0.0.3"},
		"XGBoost alone": {jobOf("XGBoostJob", "", "Master=1"), nil, "MASTER_PORT=9999 MASTER_ADDR=j-master-0 WORLD_SIZE=1 RANK=0 PYTHONUNBUFFERED=1"},
		"JAX":           {jobOf("JAXJob", "", "Worker=2"), endpoints, "PYTHONUNBUFFERED=1 COORDINATOR_PORT=4001 COORDINATOR_ADDRESS=10.0.0.2 NUM_PROCESSES=2 PROCESS_ID=1"},
		"Paddle":        {jobOf("PaddleJob", "", "Master=2"), endpoints, "PYTHONUNBUFFERED=1 PADDLE_JOB_ID=j PADDLE_NNODES=2 PADDLE_MASTER=10.0.0.1:4000 PADDLE_SERVER_NUM=1"},
	} {
		job := mustLoad(t, test.text).Job
		replicas := job.Replicas()
		var got []string
		for _, variable := range job.Env(replicas[len(replicas)-1], "any-container", test.endpoints) {
			got = append(got, variable.Name+"="+variable.Value)
		}
		wantEqual(t, name, strings.Join(got, " "), test.want)
	}
}

func TestRulesOfOtherKinds(t *testing.T) {
	type rules struct {
		decider         string
		need            Quorum
		restart         RestartPolicy
		running         string
		waits, labelled bool
	}
	for text, want := range map[string]rules{
		jobOf("PyTorchJob", "", "Master=1", "Worker=1"):      {"master", All, RestartOnFailure, "PyTorchJob j is running.", true, true},
		jobOf("PyTorchJob", "", "Worker=1"):                  {"worker", All, RestartOnFailure, "PyTorchJob default/j is running.", false, true},
		jobOf("PyTorchJob", "elasticPolicy: {}", "Worker=1"): {"worker", Any, RestartOnFailure, "PyTorchJob default/j is running.", false, true},
		jobOf("XGBoostJob", "", "Master=1", "Worker=1"):      {"master", All, RestartNever, "XGBoostJob j is running.", false, true},
		jobOf("JAXJob", "", "Worker=1"):                      {"worker", All, RestartNever, "JAXJob default/j is running.", false, true},
		jobOf("PaddleJob", "elasticPolicy: {}", "Worker=1"):  {"worker", All, RestartOnFailure, "PaddleJob default/j is running.", false, false},
	} {
		job := mustLoad(t, text).Job
		got := rules{restart: job.Roles[0].Restart}
		got.decider, got.need = job.Success()
		_, got.running = job.Condition(Running, "", 0)
		awaited, waits := job.WaitsFor("worker")
		got.waits = waits && awaited == Replica{"master", 0}
		got.labelled = job.PodLabels(Replica{Role: got.decider})[labelPrefix+"job-role"] == "master"
		wantEqual(t, text, got, want)
		_, waits = job.WaitsFor("master")
		wantEqual(t, "the Master waits", waits, false)
		wantStable(t, text)
	}
}

func TestAnotherGroupsRoleHasNoRank(t *testing.T) {
	text := strings.Replace(jobOf("JAXJob", "", "Watcher=1", "Worker=2"), "kubeflow.org", "example.com", 1)
	job := mustLoad(t, text).Job
	wantEqual(t, "processes", operatorEnv(job, Replica{"worker", 0}, "")["NUM_PROCESSES"], "2")
	wantEqual(t, "tolerated", job.Tolerates("watcher"), true)
	wantStable(t, text)
}
