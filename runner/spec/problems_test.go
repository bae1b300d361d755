package spec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Each case has one mistake, so a second problem would be a cascade.
func TestOneMistakeGivesOneProblem(t *testing.T) {
	resources := func(text string) string { return inContainer("resources: " + text) }
	const limits, requests = containerPath + ".resources.limits", containerPath + ".resources.requests"
	tests := []struct {
		name, text string
		line       int
		field      string
		says       string
	}{
		{"empty", "", 0, "", "input is empty"},
		{"only comments", "# nothing\n---\n", 0, "", "input is empty"},
		{"prose", "hello\n", 1, "", "not a Kubernetes manifest"},
		{"other kind", "apiVersion: v1\nkind: Pod\n", 0, "", `"Pod"`},
		{"unsupported kind", edit("TFJob", "MPIJob"), 2, "kind", "MPIJob"},
		{"misspelt kind", edit("TFJob", "TfJob"), 2, "kind", `did you mean "TFJob"`},
		{"no kind", edit("kind:", "knid:"), 1, "kind", `line 2 has "knid"`},
		{"no apiVersion", edit("apiVersion: kubeflow.org/v1", "#"), 2, "apiVersion", "required"},
		{"list form", "kind: TfJob\nspec:\n  replicaSpecs: [{replicas: 1}]\n", 3, "spec.replicaSpecs", "2017"},
		{"two jobs", base + "---\n" + base, 16, "kind", "job.yaml:2"},
		{"syntax", edit("name: mnist", "name: a: b"), 4, "", "not valid YAML"},
		{"tabs", edit("  name: mnist", "\tname: mnist"), 4, "", "not tabs"},
		{"code fence", "```yaml\n" + base + "```\n", 0, "", "line 1 has a Markdown code fence"},
		{"no-break space", edit("apiVersion: ", "apiVersion:\u00a0"), 2, "", "line 1 has a no-break space"},
		{"JSON comment", "// mine\n{\n\"kind\": \"TFJob\"}", 3, "", "line 1 has a // comment"},
		{"broken JSON", "{\n\"kind\": \"TFJob\",\n\"spec\": {]\n}", 3, "", "not valid JSON"},
		{"template", edit("mnist", "{{ .Release.Name }}"), 4, "metadata.name", "unrendered"},
		{"template where nothing reads", inSpec("extra: {{ a }}"), 14, "", "unrendered"},
		{"variable", edit("trainer:1", "${IMAGE}"), 13, containerPath + ".image", "unrendered"},
		{"raw NUL", edit("mnist", "mn\x00ist"), 4, "", "0x00"},
		{"escaped NUL", inContainer(`args: ["a\0b"]`), 14, containerPath + ".args[0]", "NUL"},

		{"name", edit("mnist", "1-mnist"), 4, "metadata.name", "starting with a letter"},
		{"long name", edit("mnist", strings.Repeat("a", 64)), 4, "metadata.name", "at most 63"},
		{"no name", edit("name: mnist", "labels: {}"), 3, "metadata.name", "required"},
		{"number as name", edit("mnist", "123"), 4, "metadata.name", "quote it"},
		{"generateName", edit("name: mnist", "generateName: My_"), 4, "metadata.generateName", "lower-case"},
		{"namespace", edit("name: mnist", "{name: a, namespace: a.b}"), 4, "metadata.namespace", "lower-case"},
		{"label", edit("name: mnist", "{name: a, labels: {a/b: c d}}"), 4, "metadata.labels[a/b]", "not valid"},

		{"no roles", edit("tfReplicaSpecs", "tfReplicaSpec"), 5, rolesPath, `did you mean "tfReplicaSpecs"`},
		{"roles as a list", edit("    Worker:", "  - Worker:"), 6, rolesPath, "must be a map"},
		{"negative count", edit("replicas: 2", "replicas: -1"), 8, workerPath + ".replicas", "negative"},
		{"quoted count", edit("replicas: 2", `replicas: "2"`), 8, workerPath + ".replicas", "remove the quotes"},
		{"fractional count", edit("replicas: 2", "replicas: 1.5"), 8, workerPath + ".replicas", "whole number"},
		{"large count", edit("replicas: 2", "replicas: 9223372036854775807"), 8, workerPath + ".replicas", "2000"},
		{"overflowing count", edit("replicas: 2", "replicas: 99999999999999999999"), 8, workerPath + ".replicas", "out of range"},
		{"large gang", inRoles(roleLine("PS", "replicas: 1999, ")), 14, rolesPath + ".PS.replicas", "2000"},
		{"zero deciders", edit("replicas: 2", "replicas: 0"), 8, workerPath + ".replicas", "ends the job"},
		{"only PS", edit("Worker", "PS"), 6, rolesPath, "no role whose success"},
		{"misspelt only role", edit("Worker", "Workers"), 6, rolesPath, `should be "Worker"`},
		{"role twice", inRoles(roleLine("WORKER", "")), 14, rolesPath + ".WORKER", "line 7"},
		{"role name", inRoles(roleLine("../x", "")), 14, rolesPath + "[../x]", "not valid"},
		{"chief and master", inRoles(roleLine("chief", ""), roleLine("Master", "")), 6, rolesPath, "keep one"},
		{"user's spelling", edit("Worker", "wORKER", "replicas: 2", "replicas: -2"), 8, rolesPath + ".wORKER.replicas", "negative"},

		{"restart policy", inWorker("restartPolicy: OnFailiure"), 14, workerPath + ".restartPolicy", `did you mean "OnFailure"`},
		{"pod restart policy", inPod("restartPolicy: never"), 14, podPath + ".restartPolicy", `did you mean "Never"`},
		{"success policy", inSpec("successPolicy: AllWorker"), 14, "spec.successPolicy", `did you mean "AllWorkers"`},
		{"clean policy", inSpec("runPolicy: {cleanPodPolicy: Everything}"), 14, "spec.runPolicy.cleanPodPolicy", "None, Running or All"},
		{"old backoff", inSpec("backoffLimit: -1"), 14, "spec.backoffLimit", "negative"},
		{"backoff overflow", inSpec("runPolicy: {backoffLimit: 4294967296}"), 14, "spec.runPolicy.backoffLimit", "32 bits"},
		{"deadline overflow", inSpec("runPolicy: {activeDeadlineSeconds: 99999999999}"), 14, "spec.runPolicy.activeDeadlineSeconds", "limit"},
		{"managedBy", inSpec("runPolicy: {managedBy: me}"), 14, "spec.runPolicy.managedBy", "not a known value"},

		{"misspelt template", edit("template:", "templat:"), 7, podPath + ".containers", `did you mean "template"`},
		{"no main container", edit("name: tensorflow", "name: main"), 11, podPath + ".containers", `named "tensorflow"`},
		{"unreadable container name", edit("name: tensorflow", "name: [a]"), 12, containerPath + ".name", "must be a string"},
		{"containers as a map", edit("- name", "  name"), 11, podPath + ".containers", "must be a list"},
		{"container twice", inPod("initContainers: [{name: tensorflow, image: a}]"), 12, containerPath + ".name", "line 14"},
		{"container name", inPod("- {name: Side_Car, image: a}"), 14, podPath + ".containers[1].name", "lower-case"},
		{"misspelt image", edit("image:", "imgae:"), 12, containerPath + ".image", `line 13 has "imgae"`},
		{"empty image", edit("trainer:1", `""`), 13, containerPath + ".image", "required"},
		{"malformed image", edit("trainer:1", "Trainer::1"), 13, containerPath + ".image", "not an image reference"},
		{"pull policy", inContainer("imagePullPolicy: always"), 14, containerPath + ".imagePullPolicy", `"Always"`},
		{"command as a string", inContainer("command: python train.py"), 14, containerPath + ".command", "must be a list"},
		{"null argument", inContainer("args: [a, ~]"), 14, containerPath + ".args[1]", "is empty"},
		{"number as value", inContainer("env: [{name: A, value: 3}]"), 14, containerPath + ".env[0].value", `quote it: "3"`},
		{"yes as value", inContainer("env: [{name: A, value: yes}]"), 14, containerPath + ".env[0].value", `quote it: "yes"`},
		{"env name", inContainer("env: [{name: A=B}]"), 14, containerPath + ".env[0].name", "'='"},
		{"env as strings", inContainer("env: [A=B]"), 14, containerPath + ".env[0]", "must be a map"},
		{"value and valueFrom", inContainer("env: [{name: A, value: b, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"), 14, containerPath + ".env[0].valueFrom", "keep one"},
		{"fieldPath", inContainer("env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIp}}}]"), 14, containerPath + ".env[0].valueFrom.fieldRef.fieldPath", `"status.podIP"`},
		{"envFrom", inContainer("envFrom: [{prefix: A}]"), 14, containerPath + ".envFrom[0]", "exactly one"},
		{"port", inContainer("ports: [{containerPort: 70000}]"), 14, containerPath + ".ports[0].containerPort", "1 to 65535"},
		{"probe", inContainer("livenessProbe: {periodSeconds: 1}"), 14, containerPath + ".livenessProbe", "exactly one"},
		{"hook", inContainer("lifecycle: {preStop: {exec: {}}}"), 14, containerPath + ".lifecycle.preStop.exec.command", "required"},
		{"init probe", inPod("initContainers: [{name: a, image: a, startupProbe: {tcpSocket: {port: 1}}}]"), 14, podPath + ".initContainers[0].startupProbe", "sidecar"},
		{"user", inContainer("securityContext: {runAsUser: -1}"), 14, containerPath + ".securityContext.runAsUser", "0 to"},
		{"host alias", inPod(`hostAliases: [{ip: 10.0.0.1, hostnames: ["a\nb"]}]`), 14, podPath + ".hostAliases[0].hostnames[0]", "not valid"},

		{"quantity", resources("{limits: {memory: 4GB}, requests: {memory: 1Gi}}"), 14, limits + ".memory", "not a quantity"},
		{"bare suffix", resources("{limits: {memory: Gi}}"), 14, limits + ".memory", "not a quantity"},
		{"huge exponent", resources(`{limits: {cpu: "1e-999999999"}}`), 14, limits + ".cpu", "not a quantity"},
		{"huge quantity", resources("{limits: {memory: 9Ei}}"), 14, limits + ".memory", "1Pi"},
		{"huge sum", inContainer("resources: {limits: {memory: 1Pi}}") + "          - {name: b, image: b, resources: {limits: {memory: 1Pi}}}\n", 10, podPath, "together"},
		{"pod limit", inContainer("resources: {requests: {cpu: 2}}") + "          resources: {limits: {cpu: 1}}\n", 15, podPath + ".resources.limits.cpu", "together"},
		{"negative quantity", resources("{limits: {cpu: -1}, requests: {cpu: 1}}"), 14, limits + ".cpu", "negative"},
		{"request above limit", resources("{limits: {cpu: 500m}, requests: {cpu: 1}}"), 14, requests + ".cpu", "above the limit, 500m"},
		{"half a GPU", resources("{limits: {nvidia.com/gpu: 0.5}}"), 14, limits + "[nvidia.com/gpu]", "whole"},
		{"GPU without limit", resources("{requests: {nvidia.com/gpu: 1}}"), 14, requests + "[nvidia.com/gpu]", "needs a limit"},
		{"GPU below limit", resources("{requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}"), 14, requests + "[nvidia.com/gpu]", "must equal"},
		{"resource name", resources("{limits: {gpu: 1}}"), 14, limits + ".gpu", `"nvidia.com/gpu"`},

		{"undeclared volume", inContainer("volumeMounts: [{name: date, mountPath: /d}]") + "          volumes: [{name: data}]\n", 14, containerPath + ".volumeMounts[0].name", `did you mean "data"`},
		{"unreadable volumes", inContainer("volumeMounts: [{name: data, mountPath: /d}]") + "          volumes: {name: data}\n", 15, podPath + ".volumes", "must be a list"},
		{"subPath", inContainer("volumeMounts: [{name: d, mountPath: /d, subPath: a/../..}]") + "          volumes: [{name: d}]\n", 14, containerPath + ".volumeMounts[0].subPath", "leaves"},
		{"mounted twice", inContainer("volumeMounts: [{name: d, mountPath: /d}, {name: d, mountPath: /d/}]") + "          volumes: [{name: d}]\n", 14, containerPath + ".volumeMounts[1].mountPath", "already"},
		{"volume twice", inPod("volumes: [{name: a}, {name: a}]"), 14, podPath + ".volumes[1].name", "already"},
		{"volume name", inPod("volumes: [{name: ../a}]"), 14, podPath + ".volumes[0].name", "not valid"},
		{"two sources", inPod("volumes: [{name: a, emptyDir: {}, hostPath: {path: /a}}]"), 14, podPath + ".volumes[0]", "emptyDir, hostPath"},
		{"claim name", inPod("volumes: [{name: a, persistentVolumeClaim: {claimName: ../a}}]"), 14, podPath + ".volumes[0].persistentVolumeClaim.claimName", "not valid"},
		{"item path", inPod("volumes: [{name: a, secret: {secretName: a, items: [{key: k, path: a/../../b}]}}]"), 14, podPath + ".volumes[0].secret.items[0].path", "inside its volume"},
		{"item key", inPod("volumes: [{name: a, configMap: {name: a, items: [{key: ../k, path: a}]}}]"), 14, podPath + ".volumes[0].configMap.items[0].key", "not valid"},
		{"projected path", inPod("volumes: [{name: a, projected: {sources: [{downwardAPI: {items: [{path: /a, fieldRef: {fieldPath: metadata.labels}}]}}]}}]"), 14, podPath + ".volumes[0].projected.sources[0].downwardAPI.items[0].path", "inside its volume"},
		{"file in a file", inPod("volumes: [{name: a, secret: {secretName: a, items: [{key: k, path: a/b}, {key: k, path: a}]}}]"), 14, podPath + ".volumes[0].secret.items[0].path", "makes a file"},
		{"decimal mode", inPod("volumes: [{name: a, secret: {secretName: a, defaultMode: 644}}]"), 14, podPath + ".volumes[0].secret.defaultMode", "leading 0"},
		{"ConfigMap key", base + "---\nkind: ConfigMap\nmetadata: {name: c}\ndata: {../a: b}", 17, "data[../a]", "not valid"},
		{"binaryData", base + "---\nkind: ConfigMap\nmetadata: {name: c}\nbinaryData: {a: '!'}", 17, "binaryData.a", "base64"},
		{"node operator", inPod("affinity: {nodeAffinity: {" + requiredTerms + ": {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: in, values: [b]}]}]}}}"), 14, podPath + ".affinity.nodeAffinity." + requiredTerms + ".nodeSelectorTerms[0].matchExpressions[0].operator", `"In"`},
		{"pod selector", inPod("affinity: {podAntiAffinity: {" + requiredTerms + ": [{topologyKey: a, labelSelector: {matchExpressions: [{key: a, operator: In}]}}]}}"), 14, podPath + ".affinity.podAntiAffinity." + requiredTerms + "[0].labelSelector.matchExpressions[0].values", "one or more"},

		{"two Masters", jobOf("PyTorchJob", "", "Master=2"), 7, "spec.pytorchReplicaSpecs.Master.replicas", "must be 1"},
		{"role of another kind", jobOf("PyTorchJob", "", "Chief=1"), 7, "spec.pytorchReplicaSpecs.Chief", "Master or Worker"},
		{"no Master", jobOf("XGBoostJob", "", "Worker=1"), 6, "spec.xgbReplicaSpecs", "add a Master"},
		{"nproc twice", jobOf("PyTorchJob", "nprocPerNode: auto\n  elasticPolicy: {nProcPerNode: 2}", "Worker=1"), 6, "spec.elasticPolicy.nProcPerNode", "together"},
		{"elastic bounds", jobOf("PyTorchJob", "elasticPolicy: {minReplicas: 3, maxReplicas: 2}", "Worker=2"), 5, "spec.elasticPolicy.minReplicas", "above"},
		{"elastic Master", jobOf("PyTorchJob", "elasticPolicy: {}", "Master=1"), 5, "spec.elasticPolicy", "Worker"},

		{"hostPath type", inPod("volumes: [{name: a, hostPath: {path: /a, type: directory}}]"), 14, podPath + ".volumes[0].hostPath.type", `"Directory"`},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			_, err := loadText(test.text)
			problems := problemsOf(t, err)
			if p := problems[0]; len(problems) != 1 || p.File != "job.yaml" || p.Line != test.line || p.Field != test.field || !strings.Contains(p.Message, test.says) {
				t.Errorf("got:\n%v\nwant only job.yaml:%d: %s: ...%s...", err, test.line, test.field, test.says)
			}
		})
	}
}

func TestAllProblemsComeAtOnceInFileOrder(t *testing.T) {
	job := edit("mnist", "Mnist", "replicas: 2", "replicas: two") + "            args: [1]\n      restartPolicy: Sometimes\n"
	_, err := Load([]File{{"z.yaml", []byte(job)}, {"a.yaml", []byte("a: b: c")}}, Options{})
	var got []string
	for _, p := range problemsOf(t, err) {
		got = append(got, fmt.Sprint(p.File, " ", p.Field))
	}
	want := []string{
		"z.yaml metadata.name", "z.yaml " + workerPath + ".replicas", "z.yaml " + containerPath + ".args[0]",
		"z.yaml " + workerPath + ".restartPolicy", "a.yaml ",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	wantEqual(t, "second line", strings.Split(err.Error(), "\n")[1],
		`z.yaml:8: spec.tfReplicaSpecs.Worker.replicas: must be a whole number, not the string "two"`)
}

func TestLimitsAreNamed(t *testing.T) {
	aliases := func(first string) string {
		text := "a0: &a0 " + first + "\n"
		for i := 1; i < 12; i++ {
			text += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
		}
		return text
	}
	var labels, sidecars strings.Builder
	for i := range 100 {
		fmt.Fprintf(&sidecars, "{name: c%d, image: i},", i)
	}
	for i := range 5001 {
		fmt.Fprintf(&labels, "l%d: a,", i)
	}
	labelled := "{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: a}, spec: {tfReplicaSpecs: {Worker: {replicas: 2000, template: " +
		"{metadata: {labels: {" + labels.String() + "}}, spec: {containers: [{name: tensorflow, image: i}]}}}}}}"
	for name, test := range map[string]struct{ text, says string }{
		"labels":          {labelled, "10000000 labels"},
		"gang containers": {strings.Replace(inPod("initContainers: ["+sidecars.String()+"]"), "replicas: 2", "replicas: 2000", 1), "200000 containers"},
		"size":            {base + strings.Repeat("#", MaxManifestBytes), "16 MiB"},
		"YAML depth":      {"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "100 levels"},
		"extreme depth":   {"a: " + strings.Repeat("[", 20_000), "100 levels"},
		"JSON depth":      {strings.Repeat(`{"a":`, 20_000), "100 levels"},
		"alias cycle":     {"a: &a [*a]", "100 levels"},
		"merge cycle":     {"a: &a {<<: *a}", "100 levels"},
		"aliased values":  {aliases("x"), "1000000 values"},
		"containers":      {inPod("initContainers: [" + strings.Repeat("{},", maxContainers) + "]"), "10000 containers"},
		"gang values":     {strings.Replace(inContainer("args: ["+strings.Repeat("a,", 50_000)+"]"), "replicas: 2", "replicas: 2000", 1), "100000000 values"},
		"rendezvous":      {jobOf("PyTorchJob", "elasticPolicy: {rdzvId: "+strings.Repeat("a", 1<<18)+"}", "Worker=1"), "128 KiB"},
		"LimitRange":      {base + "---\n{kind: LimitRange, metadata: {name: l}, spec: {limits: [" + strings.Repeat("{type: Pod},", maxRangeAmounts+1) + "]}}", "10000 amounts"},
		"references": {
			inContainer("envFrom: ["+strings.Repeat("{configMapRef: {name: c}},", 600)+"]") + "---\n{kind: ConfigMap, metadata: {name: c}, data: {k: " + strings.Repeat("v", 1<<16) + "}}",
			"32 MiB in variables",
		},
		"aliased text": {aliases(strings.Repeat("x", 1<<16)), "32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := loadText(test.text)
			if problems := problemsOf(t, err); len(problems) != 1 || !strings.Contains(problems[0].Message, test.says) {
				t.Errorf("got %v, want the limit of %s", err, test.says)
			}
		})
	}
}

func TestLargeJobsAreWithinTheLimits(t *testing.T) {
	var sidecars strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&sidecars, "{name: c%d, image: i},", i)
	}
	mustLoad(t, inPod("initContainers: ["+sidecars.String()+"]"))
	mustLoad(t, inContainer("args: ["+strings.Repeat("a,", 110_000)+"]"))
	mustLoad(t, strings.Replace(inContainer("args: ["+strings.Repeat("a,", 10_000)+"]"), "replicas: 2", "replicas: 2000", 1))
}

func TestAntiAffinityIsLimitedOnlyWhereItCounts(t *testing.T) {
	text := inPod("affinity: {podAntiAffinity: {" + requiredTerms + ": [" + strings.Repeat("{topologyKey: kubernetes.io/hostname},", 500) + "]}}")
	text = strings.Replace(text, "replicas: 2", "replicas: 2000", 1)
	mustLoad(t, text)
	_, err := loadWith(Options{NodeList: true}, text)
	wantProblem(t, err, podPath+".affinity.podAntiAffinity."+requiredTerms, "2000000 values")
}

func TestEndlessProblemsAreCounted(t *testing.T) {
	_, err := loadText(inContainer("args: [" + strings.Repeat("1,", maxProblems+7) + "]"))
	problems := problemsOf(t, err)
	wantEqual(t, "count", len(problems), maxProblems+1)
	wantEqual(t, "last", problems[len(problems)-1].Error(), "job.yaml: has 7 more problems, past the limit of 1000 that are listed")
}

func TestControlCharactersAreNotEchoed(t *testing.T) {
	const key = `"a\e[2J\n\u202e": 1`
	notes, err := Load([]File{{"a\x1b.yaml", []byte(inSpec(key))}}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = Load([]File{{"a\x1b.yaml", []byte(inContainer("resources: {limits: {" + key + "}}"))}}, Options{})
	for _, text := range []string{fmt.Sprint(notes.Notes), problemsOf(t, err)[0].Error()} {
		if strings.ContainsAny(text, "\x1b\n\u202e") || !strings.Contains(text, `a\x1b[2J\n\u202e`) {
			t.Errorf("not escaped: %q", text)
		}
	}
}

func TestOnlyANumberIsToLoseItsQuotes(t *testing.T) {
	for text, advised := range map[string]bool{"2": true, "NaN": false, "Infinity": false} {
		_, err := loadText(edit("replicas: 2", "replicas: '"+text+"'"))
		wantEqual(t, text, strings.HasSuffix(problemsOf(t, err)[0].Message, "remove the quotes"), advised)
	}
}
