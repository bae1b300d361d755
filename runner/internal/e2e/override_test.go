package e2e

import (
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func TestOverrides(t *testing.T) {
	f := onDocker(t)
	f.buildImage("overridden:local", "ENV BUILD=local")
	f.write("my data/input", "samples\n")
	f.setenv("PASSED=along")
	workers := role("Worker", 64, `echo $HOSTNAME $BUILD "$RATE" $PASSED $(id -u):$(id -g); cat /data/input
		touch /data/new 2>&1 | grep -o Read-only; df -k /dev/shm | awk 'NR == 2 { print $2 }'; echo "$TF_CONFIG" | grep -o 'desk-[a-z]*-[0-9]*' | xargs`).
		image("registry.invalid/trainer:1").
		container("env: [{name: RATE, value: cluster}]").
		before("fetch", `echo "[$BUILD$RATE]"`, "image: registry.invalid/tools:1")
	f.up(0, job("cluster", workers, role("PS", 8, "idle")).set("spec.successPolicy", "AllWorkers"),
		"--name", "desk", "--replicas", "worker=2", "--replicas", "PS=0",
		"--image", "overridden:local", "--image", "registry.invalid/tools:1="+testhost.Busybox,
		"-e", "RATE=a,b=$(ROLE) $$", "-e", "PASSED", "-v", "my data:/data:ro", "--user", "1000:100", "--shm-size", "128Mi")

	f.equal("phases", f.status("desk").phases(), map[string]string{"worker-0": "Succeeded", "worker-1": "Succeeded"})
	f.logIs("desk", "worker-1", "desk-worker-1 local a,b=$(ROLE) $$ along 1000:100", "samples", "Read-only", "131072", "desk-worker-0 desk-worker-1")
	f.equal("the init container's log", f.ok("logs", "desk", "worker-1", "-c", "fetch"), "[]\n")
}

func TestFitSharesGPUs(t *testing.T) {
	onBoth(t, func(f *fixture) {
		uuids := f.fakeGPUs(2)
		large := job("large", role("Worker", 4, `echo $NVIDIA_VISIBLE_DEVICES $TF_FORCE_GPU_ALLOW_GROWTH`).
			limit(gpu, "8").request("cpu", "900").limit("memory", "900Ti")).set("spec.successPolicy", "AllWorkers")
		f.contains(f.up(3, large).stderr, "--fit")
		f.contains(f.up(0, large, "--fit").stderr, "requests.cpu", "limits.memory", "from 8 to 1", "share each GPU")

		users := map[string]int{}
		for _, r := range f.status("large").Replicas {
			card := strings.Join(r.GPUs, ",")
			f.logIs("large", r.Name, card+" true")
			users[card]++
		}
		f.equal("replicas on each card", users, map[string]int{uuids[0]: 2, uuids[1]: 2})
	})
}

func TestUpIsIdempotent(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const script = "echo training; await finish"
		written := job("again", role("Worker", 1, script).limit("cpu", "0.1").limit("memory", "64Mi"))
		respelt := job("again", role("worker", 1, script).
			container(`resources: {requests: {cpu: 100m, memory: "67108864"}, limits: {cpu: 100m, memory: 65536Ki}}, imagePullPolicy: IfNotPresent`),
		).set("metadata.namespace", "default")
		id := f.detach(written)
		f.logWith(id, "worker-0", "training")
		resources := f.inDocker(id)

		f.equal("the run of the respelt job", f.detach(respelt), id)
		attached := f.start("up", f.file(respelt))
		attached.prints("worker-0 | training")
		f.contains(f.up(2, written, "-e", "RATE=0.5").stderr, id, "RATE", "0.5", "--replace")
		f.equal("runs", f.ps("-a"), []string{id})
		f.equal("what it has in Docker", f.inDocker(id), resources)
		f.equal("exit codes", f.status(id).replica("worker-0").exitCodes(), []int{-1})

		replacement := f.detach(written, "-e", "RATE=0.5", "--replace")
		attached.exits(130)
		f.equal("live runs", f.ps(), []string{replacement})
		f.mark("finish")
		f.ok("wait", "again")
		f.up(0, written)
		f.equal("runs after one more", len(f.ps("-a")), 3)
	})
}
