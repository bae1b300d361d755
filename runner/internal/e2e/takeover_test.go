package e2e

import (
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestANewSupervisorDoesNotRepeatAHook(t *testing.T) {
	f := onProcess(t)
	once := &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", `mkdir "$GATES/hooked"`}}}
	id := f.detach(job("hooked", role("Worker", 1, "await go").with(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Lifecycle = &corev1.Lifecycle{PostStart: once}
		main.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{
			Exec: &corev1.ExecAction{Command: []string{"sh", "-c", `[ ! -e "$GATES/killed" ] || touch "$GATES/go"`}},
		}}
	})))
	f.until("the hook's end", func() bool {
		attempts := f.checkStore()[id].Replicas[0].Attempts
		return len(attempts) > 0 && attempts[0].Hooked
	})
	f.must(syscall.Kill(f.supervisor(id), syscall.SIGKILL))
	f.mark("killed")
	f.run(0, "wait", id)
}

func TestAProbeOfTheTrainingPortFindsTheReservedOne(t *testing.T) {
	f := onDocker(t)
	f.up(0, job("probed", role("Worker", 2, `port=$(echo "$TF_CONFIG" | grep -o '127.0.0.1:[0-9]*' | sed -n "$((INDEX + 1))s/.*://p")
		httpd -p "$port"; await ready`).with(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.StartupProbe = &corev1.Probe{PeriodSeconds: 1, FailureThreshold: 30, ProbeHandler: corev1.ProbeHandler{
			TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromString("tfjob-port")},
		}}
		main.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"touch", "/gates/ready"}}}}
	})), "--network", "host")
	f.lacks(f.ok("events", "probed"), "ProbeSkipped")
}

func TestALongSecretInAProbesOutputIsHidden(t *testing.T) {
	f := onProcess(t)
	token := strings.Repeat("s3cr3t-", 200)
	secret := f.write("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {TOKEN: "+token+"}}")
	f.up(1, job("leaky", role("Worker", 1, "idle").with(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "s"}}}}
		main.LivenessProbe = &corev1.Probe{FailureThreshold: 1, TimeoutSeconds: 60, ProbeHandler: corev1.ProbeHandler{
			Exec: &corev1.ExecAction{Command: []string{"sh", "-c", `echo "bad token $TOKEN"; exit 1`}},
		}}
	})), secret)
	f.contains(f.ok("events", "leaky"), "bad token ***")
	f.equal("the store has the token", strings.Contains(f.read(f.path("state", "state.db")), "s3cr3t"), false)
}

func TestReplaceSparesTheOldRunIfTheNewIsRefusedAndEndsADrain(t *testing.T) {
	f := onProcess(t)
	m := job("kept", role("Worker", 2, `[ $INDEX = 0 ] || idle; await go`))
	old := f.detach(m, "--drain", "10m")
	f.reaches(old, "Running")
	f.up(2, m, "--replace", "--artifacts", f.write("a-file", ""))
	f.equal("the old run", f.status(old).Phase, "Running")

	f.mark("go")
	f.reaches(old, "Succeeded")
	f.up(0, m, "--replace")
	f.equal("live runs", f.ps(), []string{})
}

func TestAJobThatPreemptsWaitsForItsVictim(t *testing.T) {
	f := onProcess(t)
	all := strconv.Itoa(runtime.NumCPU())
	victim := f.detach(job("victim", role("Worker", 1, `trap 'sleep 1; exit 0' TERM; mark up; idle`).request("cpu", all)))
	f.await("up")
	f.up(0, job("urgent", role("Worker", 1, "true").request("cpu", all)), "--priority", "1", "--preempt", "--queue-timeout", "0s")
	f.equal("preemptions", len(f.events(victim, "Preempted")), 1)
}
