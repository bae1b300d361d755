package e2e

import (
	"strings"
	"testing"
)

func TestLivenessProbes(t *testing.T) {
	f := onDocker(t)
	f.detectRaces()
	// Each replica serves until the test says so, and is healthy for good once it has been restarted.
	const script = `mkdir /tmp/www; touch /tmp/www/ok; httpd -f -vvv -p 8080 -h /tmp/www 2>&1 &
		if first $REPLICA; then await sicken; rm /tmp/www/ok; [ $ROLE != evaluator ] || kill $!; fi; idle`
	probed := func(name, action string) *replicaSpec {
		probe := action + ", periodSeconds: 1, timeoutSeconds: 60"
		return role(name, 1, script).restart("OnFailure").container(`ports: [{name: web, containerPort: 8080}], env: [{name: PORT, value: "8080"}],
			startupProbe: {` + probe + `, failureThreshold: 120}, livenessProbe: {` + probe + `, failureThreshold: 1}`)
	}
	id := f.detach(job("probed",
		probed("Worker", "exec: {command: [wget, -qO-, '127.0.0.1:$(PORT)/ok']}"),
		probed("PS", "httpGet: {port: web, path: /ok}"),
		probed("Evaluator", "tcpSocket: {port: 8080}"),
	))
	// survive waits until an attempt of each replica has had its startup probe and two more.
	survive := func(attempt string, exitCodes ...int) {
		for _, name := range []string{"worker-0", "ps-0", "evaluator-0"} {
			f.until(name+"'s probes", func() bool {
				return strings.Count(f.start("logs", id, name, "--attempt", attempt).wait().stdout, "connected") >= 3
			})
			f.equal(name+"'s exit codes", f.status(id).replica(name).exitCodes(), exitCodes)
		}
	}
	survive("1", -1)
	f.mark("sicken")
	survive("2", 143, -1)
	f.equal("the first failure's reason", f.status(id).FirstFailure.Reason, "Unhealthy")
	f.contains(f.ok("events", id), "liveness probe failed", "exited with code 1", "HTTP status 404", "connection refused")
}

func TestStartupProbeAndHooksOrderThePod(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		step := func(name string) string { return `exec: {command: [sh, -c, "echo ` + name + ` >>$GATES/order"]}` }
		worker := role("Worker", 1, `await hooked; echo main >>$GATES/order`).
			container(`lifecycle: {postStart: {exec: {command: [sh, -c, "echo postStart >>$GATES/order; touch $GATES/hooked"]}}}`).
			before("cache", `trap 'echo TERM >>$GATES/order; exit' TERM; await warm; echo warm >>$GATES/order; mark serving; idle`,
				`restartPolicy: Always, lifecycle: {preStop: {`+step("preStop")+`}},
				startupProbe: {exec: {command: [sh, -c, "test -e $GATES/serving || ! touch $GATES/asked"]},
					periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 120}`).
			pod("terminationGracePeriodSeconds: 100")
		id := f.detach(job("ordered", worker))
		f.await("asked")
		f.equal("the replica while its sidecar starts", f.status(id).replica("worker-0").Phase, "Pending")
		f.mark("warm")
		f.ok("wait", id)
		f.equal("the order", f.read(f.path("gates/order")), "warm\npostStart\nmain\npreStop\nTERM\n")
	})
}

func TestFailedStartsFailTheJob(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const fails = `exec: {command: [sh, -c, "echo no licence; exit 3"]}`
		for reason, fields := range map[string]string{
			"FailedPostStartHook": `lifecycle: {postStart: {` + fails + `}}`,
			"Unhealthy":           `startupProbe: {` + fails + `, timeoutSeconds: 60, failureThreshold: 1}`,
		} {
			r := f.up(1, job("unwell", role("Worker", 1, "idle").container(fields).pod("terminationGracePeriodSeconds: 1")))
			f.contains(r.text(), "no licence")
			f.equal("the first failure's reason", f.status("unwell").FirstFailure.Reason, reason)
		}
	})
}
