package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// TestNodes has all that leaves a cluster in working order, and so can share one.
func TestNodes(t *testing.T) {
	cluster := startCluster(t)
	for name, test := range map[string]func(site){
		"frameworks": frameworksAcrossNodes, "images": imagesOnNodes, "registry": registryOnNodes,
		"pods": podsOnNodes, "one node": jobOnOneNode, "this machine": thisMachineAndANode,
		"silence": silenceAcrossNodes, "GPUs": gpusOnNodes, "plan": planOnNodes,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(atSite(t, cluster))
		})
	}
}

func frameworksAcrossNodes(s site) {
	// Neither job fits on one node.
	s.listNodes("capacity: {cpu: 900m}")
	spread := func(job string) {
		s.leftNothing(job)
		var nodes []string
		for _, r := range s.status(job).Replicas {
			nodes = append(nodes, r.Node)
		}
		s.equal("the nodes of "+job, slices.Compact(slices.Sorted(slices.Values(nodes))), []string{"node1", "node2"})
	}
	s.upExample("tensorflow-ps/tfjob.yaml", s.condaPrefix(tensorFlowVariable))
	spread("tensorflow-ps")
	s.converged("tensorflow-ps", "chief-0")

	s.upExample("pytorch-ddp/pytorchjob.yaml", s.condaPrefix("TFRUN_TEST_PYTORCH"))
	spread("pytorch-ddp")
	s.trainedTogether("pytorch-ddp", "master-0", "worker-0")
}

// edition runs an image on both nodes, and checks that each has that $EDITION.
func (s site) edition(image, want string, flags ...string) result {
	s.Helper()
	const say = "echo $EDITION; "
	r := s.up(0, across("edition", say+"await $EDITION; rm $GATES/$EDITION", say+"mark $EDITION"), append(flags, "--image", image)...)
	s.contains(r.stdout, "chief-0  | "+want+"\n", "worker-0 | "+want+"\n")
	return r
}

func imagesOnNodes(s site) {
	const image = "workstation-only:latest"
	s.buildImage(image, "ENV EDITION=first")
	s.contains(s.edition(image, "first").stderr, "sending "+image+" to node1", "sending "+image+" to node2")
	s.lacks(s.edition(image, "first").stderr, "sending", "pulling")
	s.buildImage(image, "ENV EDITION=rebuilt")
	s.edition(image, "rebuilt")
	s.contains(s.two.Docker(s.T, "inspect", "--format", "{{.Config.Env}}", image), "EDITION=rebuilt")

	s.docker("rmi", image)
	s.at(s.two, func() { s.buildImage(image, "ENV EDITION=stray") })
	s.contains(s.up(4, across("differ", "true", "true"), "--image", image, "--pull", "never").stderr, "different builds", "node1 has sha256:")
	// A node that lacks it gets another node's.
	s.one.Docker(s.T, "rmi", image)
	s.edition(image, "stray", "--pull", "never")
}

func registryOnNodes(s site) {
	// Docker trusts only its own loopback without TLS, so each machine serves the one directory there.
	const registry, password = "127.0.0.1:5001", "halibut-1234"
	const image = registry + "/private:1"
	users, err := exec.Command("htpasswd", "-Bbn", "me", password).Output()
	if err != nil {
		testhost.Unavailable(s.T, "a registry with users needs htpasswd")
	}
	auth := fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}", s.write("users", string(users)))
	s.startRegistry(registry, auth)
	for _, node := range s.cluster.Nodes {
		s.at(node, func() { s.startRegistry(registry, auth) })
	}
	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry, base64.StdEncoding.EncodeToString([]byte("me:"+password)))
	publisher := filepath.Dir(s.write("publisher/config.json", login))
	s.buildImage(image, "ENV EDITION=private")
	s.docker("--config", publisher, "push", image)
	s.docker("rmi", image)

	s.contains(s.up(4, across("locked", "true", "true"), "--image", image).stderr, "node1", "node2", "docker login "+registry)
	s.write(".docker/config.json", login)
	r := s.edition(image, "private")
	s.contains(r.stderr, "pulling "+image+" on node1", "pulling "+image+" on node2")
	s.lacks(r.stderr, "sending")

	// This machine's copy is for another processor, as a laptop's would be.
	s.loadForeignImage(registry + "/private:foreign")
	s.docker("--config", publisher, "push", registry+"/private:foreign")
	s.docker("tag", registry+"/private:foreign", image)
	s.lacks(s.edition(image, "private").stderr, "sending")
	s.docker("tag", image, "foreign:1")
	s.contains(s.start("up", s.file(job("foreign", role("Worker", 1, "true").image("foreign:1")))).wait().stderr, "built for s390x", "--platform linux/"+runtime.GOARCH)
}

// loadForeignImage gives the workstation an empty image for another processor.
func (s site) loadForeignImage(tag string) {
	layer := make([]byte, 1024) // an empty tar
	s.write("foreign/layer.tar", string(layer))
	s.write("foreign/config.json", fmt.Sprintf(`{"architecture": "s390x", "os": "linux", "config": {}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, sha256.Sum256(layer)))
	s.write("foreign/manifest.json", fmt.Sprintf(`[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, tag))
	s.launch(s.prepare("sh", "-c", "tar -C foreign -c . | docker load")).exits(0)
}

func podsOnNodes(s site) {
	const volumes = `volumes: [{name: settings, configMap: {name: settings}}, {name: login, secret: {secretName: login}},
		{name: data, persistentVolumeClaim: {claimName: data}}]`
	const mounts = `volumeMounts: [{name: settings, mountPath: /settings}, {name: login, mountPath: /login}, {name: data, mountPath: /data}],
		env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}]`
	const report = `echo $(cat /settings/rate) $(cat /login/password) $PASSWORD $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME; echo $REPLICA >/data/owner; `
	m := job("pods",
		role("Chief", 1, report+"await finish").on("node1").pod(volumes).container(mounts),
		role("Worker", 1, "if first tried; then exit 1; fi; "+report+"cat /dev/shm/init; mark ready; idle").on("node2").restart("OnFailure").
			pod(volumes).container(mounts).container("env: [{name: NCCL_SOCKET_IFNAME, value: ib0}]").
			before("init", "echo prepared >/dev/shm/init", "").
			before("side", "mkdir /tmp/www; echo charts >/tmp/www/index.html; echo serving; httpd -f -h /tmp/www -p 127.0.0.1:6006 & idle", "restartPolicy: Always"))
	up := s.start("up", s.file(m), s.object("ConfigMap", "settings", "data: {rate: fast}"), s.object("Secret", "login", "stringData: {password: swordfish}"),
		"-p", "worker-0:6006:16006", "--artifacts", "report")
	up.prints("prepared")
	s.equal("exec", s.run(7, "exec", "pods", "worker-0", "--", "sh", "-c", "echo $REPLICA; exit 7").stdout, "worker-0\n")
	s.ok("cp", "pods", "worker-0:/data/owner", "copied")
	s.equal("the copy", s.read(s.path("copied/owner")), "worker-0\n")
	s.until("the published port", func() bool { return s.fetch("127.0.0.1:16006") == "charts\n" })
	s.mark("finish")

	r := up.exits(0)
	s.leftNothing("pods")
	s.logIs("pods", "chief-0", "fast swordfish swordfish eth0 eth0")
	s.logIs("pods", "worker-0", "fast swordfish swordfish eth0 ib0", "prepared")
	s.equal("the sidecar's log", s.ok("logs", "pods", "worker-0", "-c", "side"), "serving\n")
	attempts := decode[object](s.fixture, s.read(s.path("report/status.json"))).Status.replica("worker-0").Attempts
	s.equal("the worker's attempts", []any{len(attempts), *attempts[0].ExitCode, attempts[0].Node}, []any{2, 1, "node2"})
	s.contains(s.read(s.path("report/logs/worker-0.log")), "prepared\n")

	s.matches(r.stderr, "warning: .*don't share the claim data")
	for node, owner := range map[*testhost.Node]string{s.one: "chief-0\n", s.two: "worker-0\n"} {
		dir := s.matches(r.stderr, node.Name+`:(/run/home/[^\s,]+)`)[0]
		s.equal("the claim on "+node.Name, s.ssh(node, "cat "+dir+"/owner"), owner)
	}
}

// fetch gives the page at an address of the workstation, or nothing.
func (s site) fetch(address string) string {
	return s.launch(s.prepare("busybox", "wget", "-qO-", "http://"+address)).wait().stdout
}

func jobOnOneNode(s site) {
	m := job("whole",
		role("PS", 1, "mkdir /tmp/www; echo weights >/tmp/www/index.html; httpd -h /tmp/www -p 2222; mark serving; idle").on("node2"),
		role("Worker", 1, `await serving; echo "$TF_CONFIG$GLOO_SOCKET_IFNAME"; wget -qO- whole-ps-0.default.svc:2222; await finish`).on("node2"))
	id := s.detach(m, "-p", "ps-0:2222:12222")
	s.logWith(id, "worker-0", "weights")
	s.logIs(id, "worker-0",
		`{"cluster":{"ps":["whole-ps-0.default.svc:2222"],"worker":["whole-worker-0.default.svc:2222"]},"task":{"type":"worker","index":0},"environment":"cloud"}`, "weights")
	s.until("the published port", func() bool { return s.fetch("127.0.0.1:12222") == "weights\n" })

	s.ok("suspend", id)
	s.statusWhen(id, "holds nothing", func(s status) bool { return s.Phase == "Suspended" && !s.Holding })
	s.leftNothing(id)
	s.mark("finish")
	s.ok("resume", id)
	s.ok("wait", id)
	s.leftNothing(id)
}

// addressOf is a script that gives, from TF_CONFIG, the address of a role's first replica.
func addressOf(role string) string {
	return `$(echo "$TF_CONFIG" | sed 's/.*"` + role + `":\["\([^"]*\).*/\1/')`
}

// serveName answers with the replica's name at its role's first address.
func serveName(role string) string {
	return `mkdir /tmp/www; echo $REPLICA >/tmp/www/index.html; a=` + addressOf(role) + `; httpd -h /tmp/www -p ${a#*:}; mark $REPLICA; `
}

func thisMachineAndANode(s site) {
	s.virtualNodes("{name: here}", entry(s.two, "address: 10.77.0.12"), deadEntry)
	r := s.up(0, job("mixed",
		role("Chief", 1, serveName("chief")+"await worker-0; wget -qO- "+addressOf("worker")+"; echo $GLOO_SOCKET_IFNAME; await fetched").on("here"),
		role("Worker", 1, serveName("worker")+"await chief-0; wget -qO- "+addressOf("chief")+"; echo $TF_CONFIG; mark fetched; idle").on("node2")))
	s.matches(r.stderr, "warning: .*dead.*Connection refused")
	s.logIs("mixed", "chief-0", "worker-0", "eth0")
	s.matches(s.ok("logs", "mixed", "worker-0"), `^chief-0\n.*"chief":\["10.77.0.1:\d+"\],"worker":\["10.77.0.12:\d+"\]`)
	s.leftNothing("mixed")

	r = s.up(4, job("needy", role("Worker", 1, "true").on("dead")))
	s.contains(r.stderr, "dead", "Connection refused")
}

func silenceAcrossNodes(s site) {
	up := s.start("up", "-p", "chief-0:2222:22222", "-e", "https_proxy=http://127.0.0.1:3128", s.file(job("quiet",
		role("Chief", 1, serveName("chief")+"await finish").on("node1"), role("PS", 1, "idle").on("node2"), role("Worker", 1, "true").on("node2"))))
	s.await("chief-0")
	s.until("the chief's training port", func() bool { return s.fetch("127.0.0.1:22222") == "chief-0\n" })
	up.prints("Not listening")
	s.mark("finish")
	r := up.exits(0)
	s.matches(r.stderr, `warning: .*https_proxy.*10.77.0.11,10.77.0.12 to no_proxy`)
	notices := s.events("quiet", "Silent")
	s.equal("the number of notices", len(notices), 1)
	s.matches(notices[0].Message, `Exited: worker-0\. Not listening: ps-0 \(port \d+\)\.`)
}

func gpusOnNodes(s site) {
	// The nodes share the workstation's files, and so can run the stand-in of another fixture.
	driver := newFixture(s.T, nil)
	cards := driver.fakeGPUs(2)
	s.two.StandIn(s.T, "nvidia-smi", `exec `+driver.path("bin/nvidia-smi")+` "$@"`)
	defer s.two.StandIn(s.T, "nvidia-smi", "exit 127")
	driver.write("bin/gpu-programs", cards[0]+" 4242 /usr/bin/blender\n")
	s.setenv("CUDA_VISIBLE_DEVICES=") // which is about this machine's

	id := s.holder("first", 1)
	worker := s.status(id).replica("worker-0")
	s.equal("its node and GPUs", []any{worker.Node, worker.GPUs}, []any{"node2", cards[1:]})
	s.equal("what it sees", s.ok("exec", id, "worker-0", "--", "sh", "-c", "echo $NVIDIA_VISIBLE_DEVICES"), cards[1]+"\n")
	s.contains(s.doctor(0, "ok"), "store: ", "node node1: docker", "node node1: no GPUs", cards[0]+" (Stand-in GPU), in use by blender", "network: ")

	// Another workstation has another store, and its own name for the node.
	other := atSite(s.T, s.cluster)
	other.virtualNodes(`{name: theirs, host: "ssh://root@10.77.0.12"}`)
	gpus := other.nodeReports()[0].GPUs
	s.equal("the holders", []string{gpus[0].Holder, gpus[1].Run}, []string{"blender (pid 4242)", id})
	next := other.waiter("next", 1)
	s.contains(other.status(next).Queue.Message, id, "blender")
	s.mark("first.finish")
	other.mark("next.finish")
	s.succeeds(id)
	other.succeeds(next)
	s.equal("the next job's GPUs", other.status(next).replica("worker-0").GPUs, cards[1:])
}

func planOnNodes(s site) {
	type plan struct {
		Fits     bool
		Replicas []struct {
			Node string
			Env  map[string]string
		}
	}
	file := s.file(across("planned", "true", "true"))
	check := func(want string) {
		s.Helper()
		p := decode[plan](s.fixture, s.ok("plan", file, "-o", "json"))
		s.equal("the plan", []any{p.Fits, p.Replicas[0].Node, p.Replicas[1].Node}, []any{true, "node1", "node2"})
		s.matches(p.Replicas[1].Env["TF_CONFIG"], `"chief":\["10.77.0.11:\d+"\],"worker":\["`+want+`:\d+"\]`)
	}
	check("10.77.0.12")
	s.lacks(s.ok("plan", file, "-e", "HTTP_PROXY=http://127.0.0.1:3128", "-e", "NO_PROXY=localhost, 10.77.0.0/24"), "no_proxy")
	s.contains(s.ok("plan", file, "-e", "HTTP_PROXY=http://127.0.0.1:3128", "-e", "NO_PROXY=10.77.0.11"), "add 10.77.0.12 to no_proxy")
	s.contains(s.run(2, "up", file, "--network", "private").stderr, "--network private")

	// A plan takes the list's word for a node that is down.
	s.virtualNodes(entry(s.one, ""), `{name: node2, host: "ssh://root@node2:2222", address: 10.77.0.99, capacity: {cpu: 1, memory: 1Gi}}`)
	check("10.77.0.99")

	s.virtualNodes(entry(s.one, "capacity: {cpu: 64}"), deadEntry)
	r := s.run(0, "nodes")
	s.matches(r.stdout, `node1 +cpu .* 64\n`)
	s.matches(r.stdout, `dead +down`)
	s.matches(s.doctor(4, "failed"), `^node dead: .*Connection refused.*check that the node is up.*\n$`)
	s.equal("runs", s.ps("-a"), []string{})
}
