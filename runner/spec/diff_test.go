package spec

import (
	"strings"
	"testing"
)

func TestDiff(t *testing.T) {
	const a, b, usesA = "{name: A, value: a}", "{name: B, value: b}", "{name: B, value: $(A)}"
	env := func(variables ...string) string { return inContainer("env: [" + strings.Join(variables, ", ") + "]") }
	script := func(end string) string { return inContainer("args: [" + strings.Repeat("x", 500) + end + "]") }
	for name, test := range map[string]struct{ before, after, want string }{
		"count":        {base, edit("replicas: 2", "replicas: 3"), workerPath + ".replicas: 2 -> 3"},
		"kind":         {base, jobOf("JAXJob", "", "Worker=2"), "kind: TFJob -> JAXJob"},
		"new variable": {env(b), env(a, b), containerPath + `.env[A]: (none) -> {"name":"A","value":"a"}`},
		"argument":     {inContainer("args: [a, b]"), inContainer("args: [a, <c>]"), containerPath + `.args[1]: "b" -> "<c>"`},
		"long script":  {script("a"), script("b"), containerPath + ".args[0]: ..." + strings.Repeat("x", 30) + `a" -> ...` + strings.Repeat("x", 30) + `b"`},
		"zero":         {base, inSpec("runPolicy: {backoffLimit: 0}"), `spec.runPolicy: (none) -> {"backoffLimit":0}`},
		"order that matters": {env(a, usesA), env(usesA, a), containerPath + `.env[0].name: "A" -> "B"` + "\n" + containerPath + `.env[0].value: "a" -> "$(A)"` + "\n" +
			containerPath + `.env[1].name: "B" -> "A"` + "\n" + containerPath + `.env[1].value: "$(A)" -> "a"`},

		"order of variables": {env(a, b), env(b, a), ""},
		"order of ports":     {inContainer("ports: [{containerPort: 1}]"), inContainer("ports: [{name: tfjob-port, containerPort: 2222}, {containerPort: 1}]"), ""},
		"pod defaults":       {base, inPod("terminationGracePeriodSeconds: 30", "serviceAccountName: default", "shareProcessNamespace: false"), ""},
		"queue defaults":     {base, inSpec("runPolicy: {schedulingPolicy: {queue: default, minAvailable: 2}}"), ""},
		"optional":           {inContainer("envFrom: [{secretRef: {name: s}}]"), inContainer("envFrom: [{secretRef: {name: s, optional: false}}]"), ""},
		"rendezvous":         {jobOf("PyTorchJob", "elasticPolicy: {}", "Worker=1"), jobOf("PyTorchJob", "elasticPolicy: {rdzvHost: j-worker-0, rdzvPort: 23456}", "Worker=1"), ""},
	} {
		before, after := mustLoad(t, test.before).Job, mustLoad(t, test.after).Job
		wantEqual(t, name, strings.Join(Diff(before, after), "\n"), test.want)
		wantSameJob(t, after, mustLoad(t, test.after).Job) // Diff changes neither.
	}
}
