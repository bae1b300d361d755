package e2e

import (
	"net"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPeersResolveBeforeTheyStart(t *testing.T) {
	f := onDocker(t)
	ps := role("PS", 1, `ip -4 -o address show eth0; echo parameters | nc -l -p 2222; idle`)
	// An init container holds the PS back until the worker has looked it up.
	ps.with(func(pod *corev1.PodSpec, _ *corev1.Container) {
		pod.InitContainers = []corev1.Container{*role("PS", 1, "await resolved").main()}
		pod.InitContainers[0].Name = "hold"
	})
	f.up(0, job("names", ps, role("Worker", 1, `echo "$TF_CONFIG"
		ping -c 1 -w 1 names-ps-0.team.svc 2>&1 | head -n 1
		mark resolved
		until sleep 0.2 | nc names-ps-0.team.svc 2222 2>/dev/null | grep parameters; do [ $((tries += 1)) -lt 300 ] || exit 1; done`),
	).set("metadata.namespace", "team"))

	log := f.ok("logs", "names", "worker-0")
	config, _, _ := strings.Cut(log, "\n")
	f.equal("TF_CONFIG", config, `{"cluster":{"ps":["names-ps-0.team.svc:2222"],"worker":["names-worker-0.team.svc:2222"]},"task":{"type":"worker","index":0},"environment":"cloud"}`)
	address := f.matches(f.ok("logs", "names", "ps-0"), `inet ([\d.]+)/`)[0]
	f.contains(log, "("+address+")", "parameters\n")
}

func TestProcessesGetPortsOfTheirOwn(t *testing.T) {
	f := onProcess(t)
	ports := map[string]bool{}
	for _, name := range []string{"one", "two"} {
		f.detach(job(name, role("Worker", 2, `echo "$TF_CONFIG"; idle`)))
		var log string
		f.until("TF_CONFIG", func() bool {
			log = f.ok("logs", name, "worker-1")
			return log != ""
		})
		for _, address := range decode[struct{ Cluster map[string][]string }](f, log).Cluster["worker"] {
			host, port, err := net.SplitHostPort(address)
			f.must(err)
			f.equal("the host", host, "127.0.0.1")
			ports[port] = true
		}
	}
	f.equal("distinct ports", len(ports), 4)
}

func TestTemplateReachesTheProgram(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.write("data/input", "samples\n")
		worker := role("Worker", 1, `cat input; printf '%s\n' "$1" "$GREETING" "$PYTHONUNBUFFERED"; echo model >output`).
			mount(hostPath("data", f.path("data")), "/data").
			with(func(_ *corev1.PodSpec, main *corev1.Container) {
				main.WorkingDir = "/data"
				main.Env = append(main.Env, corev1.EnvVar{Name: "GREETING", Value: `it's "$HOME"; *`})
				main.Args = []string{"sh", "from $(REPLICA)"}
			})
		f.up(0, job("template", worker))
		f.equal("the log", f.ok("logs", "template", "worker-0"), "samples\nfrom worker-0\nit's \"$HOME\"; *\n1\n")
		f.equal("the output", f.read(f.path("data/output")), "model\n")
	})
}

func TestLimitsAreEnforced(t *testing.T) {
	f := onDocker(t)
	// Each line reads the file of cgroup v2, else that of v1. The shell lingers, since
	// a busy Docker misses the OOM kill of a container that is gone at once.
	r := f.up(1, job("hungry", role("Worker", 1, `cd /sys/fs/cgroup
		echo cpu $(cat cpu.max 2>/dev/null || cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us)
		echo memory $(cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes)
		{ dd if=/dev/zero of=/dev/null bs=128M count=1; } 2>/dev/null; code=$?; sleep 3; exit $code`).limit("cpu", "250m").limit("memory", "32Mi")))

	f.equal("the kernel's limits", f.ok("logs", "hungry", "worker-0"), "cpu 25000 100000\nmemory 33554432\n")
	f.equal("the first failure", f.status("hungry").FirstFailure,
		&failure{Replica: "worker-0", Container: "tensorflow", Attempt: 1, ExitCode: 137, Reason: "OOMKilled"})
	f.contains(r.stdout, "OOMKilled", "32Mi")
}

func TestCommandThatDoesNotExist(t *testing.T) {
	onBoth(t, func(f *fixture) {
		worker := role("Worker", 1, "")
		worker.main().Command = []string{"no-such-trainer"}
		f.contains(f.up(1, job("typo", worker)).stdout, "no-such-trainer")
		f.equal("the first failure", f.status("typo").FirstFailure,
			&failure{Replica: "worker-0", Container: "tensorflow", Attempt: 1, ExitCode: 128, Reason: "StartError"})
	})
}
