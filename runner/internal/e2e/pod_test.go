package e2e

import (
	"net"
	"strings"
	"testing"
)

func TestEntrypointCommandAndArgs(t *testing.T) {
	f := onDocker(t)
	const image = "entrypoint:local"
	f.buildImage(image, `ENV FROM_IMAGE=image
		WORKDIR /home
		ENTRYPOINT ["sh", "-c", "echo entrypoint $PWD $FROM_IMAGE \"$@\"; touch /gates/$REPLICA; [ $ROLE = chief ] || sleep 600; until [ $(ls /gates | wc -l) = 4 ]; do sleep 0.1; done", "sh"]
		CMD ["cmd"]`)
	bare := func(name string, command, args []string) *replicaSpec {
		r := role(name, 1, "").image(image).pod("terminationGracePeriodSeconds: 0")
		r.main().Command, r.main().Args = command, args
		return r
	}
	own := []string{"sh", "-c", `echo command "$@"; touch /gates/$REPLICA; sleep 600`, "sh"}
	f.up(0, job("argv",
		bare("Chief", nil, nil),
		bare("PS", nil, []string{"$(REPLICA)", "$$(REPLICA)", "$(FROM_IMAGE)"}),
		bare("Worker", own, nil),
		bare("Evaluator", own, []string{"args"}),
	))
	f.logIs("argv", "chief-0", "entrypoint /home image cmd")
	f.logIs("argv", "ps-0", "entrypoint /home image ps-0 $(REPLICA) $(FROM_IMAGE)")
	f.logIs("argv", "worker-0", "command")
	f.logIs("argv", "evaluator-0", "command args")
}

func TestContainersOfAPodShare(t *testing.T) {
	f := onDocker(t)
	const serve = `mkdir /tmp/www; hostname >/tmp/www/name; httpd -h /tmp/www -p 127.0.0.1:`
	worker := role("Worker", 1, `await plain
		wget -qO- 127.0.0.1:8080/name 127.0.0.1:8081/name
		cat /dev/shm/order; ls /tmp; hostname -i; echo $POD_IP; grep -o '10.9.8.7.*' /etc/hosts | xargs`).
		container(`env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]`).
		pod(`hostAliases: [{ip: 10.9.8.7, hostnames: [storage]}]`).
		before("first", `echo first | tee /dev/shm/order`, "").
		before("native", serve+`8080; trap 'echo stopped; exit 7' TERM; mark native; idle`, "restartPolicy: Always").
		before("second", `await native; wget -qO- 127.0.0.1:8080/name >>/dev/shm/order`, "").
		beside("plain", serve+`8081; echo plain >>/dev/shm/order; mark plain; idle`, "")
	f.contains(f.up(0, job("share", worker)).stderr, "warning", "containers[1]")

	log := f.ok("logs", "share", "worker-0")
	address := f.matches(log, `(?m)^([\d.]+)$`)[0]
	const name = "share-worker-0"
	f.logIs("share", "worker-0", name, name, "first", name, "plain", address, address, "10.9.8.7 storage")
	f.equal("the init container's log", f.ok("logs", "share", "worker-0", "-c", "first"), "first\n")
	f.equal("the sidecar's log", f.ok("logs", "share", "worker-0", "-c", "native"), "stopped\n")
	f.equal("the first failure", f.status("share").FirstFailure, (*failure)(nil))
}

func TestFailedInitContainerFailsThePod(t *testing.T) {
	onBoth(t, func(f *fixture) {
		r := f.up(1, job("init", role("Worker", 1, "mark main").before("fetch", "echo no data; exit 9", "")))
		f.contains(r.stdout, "fetch", "no data")
		f.equal("the first failure", f.status("init").FirstFailure,
			&failure{Replica: "worker-0", Container: "fetch", Attempt: 1, ExitCode: 9, Reason: "Error"})
		f.equal("the main container ran", f.marked("main"), false)
	})
}

func TestSecurityContext(t *testing.T) {
	f := onDocker(t)
	worker := role("Worker", 1, `id -u; id -G; grep -E 'CapBnd|NoNewPrivs' /proc/self/status | xargs
		touch /tmp/file 2>&1 | grep -o Read-only; cat /proc/sys/net/ipv4/ip_unprivileged_port_start`).
		pod(`securityContext: {runAsUser: 5, runAsGroup: 6, supplementalGroups: [7], runAsNonRoot: true,
			sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "80"}]}`).
		container(`securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false,
			capabilities: {drop: [ALL], add: [CHOWN]}}`)
	f.up(0, job("confined", worker))
	f.logIs("confined", "worker-0", "5", "6 7", "CapBnd: 0000000000000001 NoNewPrivs: 1", "Read-only", "80")

	root := role("Worker", 1, "true").pod(`securityContext: {runAsNonRoot: true}`)
	f.contains(f.up(2, job("root", root)).stderr, "runAsNonRoot", "runAsUser")
}

func TestHostNetwork(t *testing.T) {
	f := onDocker(t)
	namespace, err := f.host.Command("readlink", "/proc/self/ns/net").Output()
	f.must(err)
	workers := func() *replicaSpec { return role("Worker", 2, `readlink /proc/self/ns/net; echo "$TF_CONFIG"; idle`) }
	ports := map[string]bool{}
	for _, id := range []string{f.detach(job("field", workers().pod("hostNetwork: true"))), f.detach(job("flag", workers()), "--network", "host")} {
		config, shared := strings.CutPrefix(f.logWith(id, "worker-1", "cluster"), string(namespace))
		if !shared {
			f.Fatalf("it is not in the host's %s: %s", namespace, config)
		}
		for _, address := range decode[struct{ Cluster map[string][]string }](f, config).Cluster["worker"] {
			_, port, err := net.SplitHostPort(address)
			f.must(err)
			ports[port] = true
		}
	}
	f.equal("distinct ports", len(ports), 4)
}

func TestTerminationMessages(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const fallback = "terminationMessagePolicy: FallbackToLogsOnError"
		// The process engine can point only a variable at the file.
		const file = `, env: [{name: FILE, value: /dev/termination-log}]`
		id := f.detach(job("words",
			role("Chief", 1, "await last; seq 200; exit 1").container(fallback),
			role("PS", 1, "echo all well").container(fallback),
			role("Worker", 1, "echo logged; echo written >$FILE").container(fallback+file),
			role("Evaluator", 1, "echo elsewhere >$FILE").container(`terminationMessagePath: /tmp/last, env: [{name: FILE, value: /tmp/last}]`),
		))
		f.statusWhen(id, "has only its chief left", func(s status) bool {
			return s.ReplicaStatuses["PS"].Succeeded+s.ReplicaStatuses["Worker"].Succeeded+s.ReplicaStatuses["Evaluator"].Succeeded == 3
		})
		f.mark("last")
		f.run(1, "wait", id)

		words := f.lastWords(id)
		tail := strings.Fields(words["chief-0"])
		if len(tail) != 80 || tail[79] != "200" {
			f.Errorf("the chief's message is not its last 80 lines: %q", tail)
		}
		delete(words, "chief-0")
		f.equal("the messages", words, map[string]string{"ps-0": "", "worker-0": "written", "evaluator-0": "elsewhere"})
	})
}

func TestSharedMemory(t *testing.T) {
	f := onDocker(t)
	// A program that maps more than /dev/shm holds dies of SIGBUS, as this one makes itself do.
	loader := job("loader", role("Worker", 1, `dd if=/dev/zero of=/dev/shm/batch bs=1M count=65 2>/dev/null || sh -c 'kill -BUS $$'; exit $?`))
	f.contains(f.up(1, loader).stdout, "135", "64 MiB", "--shm-size")
	f.up(0, loader, "--shm-size", "80Mi")
}

func TestDrain(t *testing.T) {
	onBoth(t, func(f *fixture) {
		id := f.detach(job("drain",
			role("Chief", 1, "await ps-0; await evaluator-0"),
			role("PS", 1, "mark $REPLICA; idle"),
			role("Evaluator", 1, "mark $REPLICA; await decided; echo evaluated"),
		), "--drain", "1h")
		f.statusWhen(id, "has lost its chief", func(s status) bool { return s.replica("chief-0").Phase == "Succeeded" })
		f.mark("decided")
		f.ok("wait", id)
		f.equal("phases", f.status(id).phases(), map[string]string{"chief-0": "Succeeded", "ps-0": "Stopped", "evaluator-0": "Succeeded"})
		f.logIs(id, "evaluator-0", "evaluated")

		f.up(0, job("overdue", role("Chief", 1, "await worker-0"), role("Worker", 1, "mark $REPLICA; idle")), "--drain", "1s")
		f.equal("the worker that outlasts it", f.status("overdue").replica("worker-0").Phase, "Stopped")
	})
}

func TestRestartGang(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		id := f.detach(job("together",
			role("Chief", 1, "if first chief; then idle; fi; await again-worker; await again-ps").restart("OnFailure"),
			role("PS", 1, "first ps || mark again-ps; idle"),
			role("Worker", 1, "if first worker; then await chief; await ps; exit 1; fi; mark again-worker; idle").restart("OnFailure"),
		), "--restart-gang")
		f.ok("wait", id)
		s := f.status(id)
		for name, codes := range map[string][]int{"chief-0": {143, 0}, "ps-0": {143, 143}, "worker-0": {1, 143}} {
			f.equal(name+"'s exit codes", s.replica(name).exitCodes(), codes)
		}
		f.equal("the first failure", s.FirstFailure, &failure{Replica: "worker-0", Container: "tensorflow", Attempt: 1, ExitCode: 1, Reason: "Error"})
	})
}
