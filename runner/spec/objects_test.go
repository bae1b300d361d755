package spec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func objectOf(kind, name, body string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s\n", objectVersions[kind], kind, name, body)
}

func with(documents ...string) string { return strings.Join(documents, "\n---\n") }

var usesBoth = inContainer("envFrom: [{configMapRef: {name: c}}]", "env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: a}}}]")

func TestObjectsAreThoseReferredTo(t *testing.T) {
	input := mustLoad(t, with(
		objectOf(kindSecret, "s", "data: {a: YQ==, b: Yg==}\nstringData: {b: wins}"),
		usesBoth+"          imagePullSecrets: [{name: hub}]\n          volumes: [{name: unmounted, secret: {secretName: absent}}]",
		objectOf(kindConfigMap, "c, namespace: default", "data: {a: b, empty: }\nbinaryData: {c: /w==}"),
		objectOf(kindConfigMap, "c, namespace: other", "data: {a: other}"),
		objectOf(kindSecret, "unused", "stringData: {a: b}"),
		"{apiVersion: v1, kind: SecretList, items: [{metadata: {name: hub}}]}",
	))
	want := Objects{
		ConfigMaps: map[string]map[string][]byte{"c": {"a": []byte("b"), "empty": {}, "c": {0xff}}},
		Secrets:    map[string]map[string][]byte{"s": {"a": []byte("a"), "b": []byte("wins")}, "hub": {}},
	}
	if diff := cmp.Diff(want, input.Objects); diff != "" {
		t.Error(diff)
	}
	wantEqual(t, "missing", len(input.Missing), 0)
	wantNoted(t, input, "metadata.namespace")
}

func TestMissing(t *testing.T) {
	mounted := func(source string) string {
		return inContainer("volumeMounts: [{name: v, mountPath: /v}]") + "          volumes: [{name: v, " + source + "}]"
	}
	config := objectOf(kindConfigMap, "c", "data: {a: b}")
	for name, test := range map[string]struct{ text, says string }{
		"Secret":          {with(usesBoth, config), "`kubectl get secret s -n default -o yaml > secret.yaml`"},
		"key":             {with(usesBoth, config, objectOf(kindSecret, "s", "")), `no key "a"`},
		"namespace":       {with(usesBoth, config, objectOf(kindSecret, "s, namespace: team", "")), `only for "team"`},
		"used twice":      {inContainer("envFrom: [{secretRef: {name: s}}, {secretRef: {name: s}}]"), `Secret "s"`},
		"item":            {with(mounted("configMap: {name: c, items: [{key: z, path: z}]}"), config), `no key "z"`},
		"projected":       {mounted("projected: {sources: [{secret: {name: s}}]}"), `Secret "s"`},
		"impossible name": {mounted("secret: {secretName: a; b}"), "none can have"},
		"host path":       {mounted("hostPath: {path: <your data>}"), "-v DIR:PATH"},
		"claim":           {mounted("persistentVolumeClaim: {claimName: '${CLAIM}'}"), "placeholder"},
		"optional":        {mounted("secret: {secretName: s, optional: true}"), ""},
		"optional key":    {with(mounted("configMap: {name: c, optional: true, items: [{key: z, path: z}]}"), config), ""},
	} {
		input := mustLoad(t, test.text)
		var notes []string
		for _, note := range input.Notes {
			if note.Treatment == Missing {
				notes = append(notes, note.Message)
			}
		}
		if test.says == "" {
			wantEqual(t, name, len(input.Missing)+len(notes), 0)
		} else if len(input.Missing) != 1 || len(notes) != 1 || notes[0] != input.Missing[0].Message || !strings.Contains(notes[0], test.says) {
			t.Errorf("%s: got %v and notes %q, want one with %s", name, input.Missing, notes, test.says)
		}
	}
}

func TestClaims(t *testing.T) {
	job := mustLoad(t, inContainer("volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}, {name: c, mountPath: /c}, {name: d, mountPath: /d}]")+`          volumes:
          - {name: a, persistentVolumeClaim: {claimName: z}}
          - {name: b, nfs: {server: s, path: /}}
          - {name: c, persistentVolumeClaim: {claimName: z}}
          - {name: d, ephemeral: {}}
          - {name: unmounted, csi: {driver: d}}`).Job
	wantEqual(t, "claims", strings.Join(job.Claims(), " "), "b z")
}

func TestLimitRange(t *testing.T) {
	limited := func(resources, item string) string {
		return with(inContainer("resources: "+resources), objectOf(kindLimitRange, "l", "spec: {limits: ["+item+"]}"))
	}
	for _, test := range []struct{ resources, item, want string }{
		{"{}", "{type: Container, default: {cpu: 2}, defaultRequest: {cpu: 1}}", "{limits: {cpu: 2}, requests: {cpu: 1}}"},
		{"{}", "{type: Container, max: {cpu: 2}, min: {cpu: 1, memory: 1Mi}}", "{limits: {cpu: 2}, requests: {cpu: 2, memory: 1Mi}}"},
		{"{limits: {cpu: 3}}", "{type: Container, default: {cpu: 2}, defaultRequest: {cpu: 1}}", "{limits: {cpu: 3}, requests: {cpu: 3}}"},
		{"{requests: {cpu: 100m}}", "{type: Container, default: {cpu: 300m}, maxLimitRequestRatio: {cpu: 3}}", "{limits: {cpu: 300m}, requests: {cpu: 100m}}"},
		{"{}", "{type: Container, default: {cpu: 1}}, {type: Container, default: {cpu: 2}}", "{limits: {cpu: 1}}"},
	} {
		wantSameJob(t, mustLoad(t, limited(test.resources, test.item)).Job, mustLoad(t, inContainer("resources: "+test.want)).Job)
	}
	const resources = containerPath + ".resources"
	for _, test := range []struct{ resources, item, field, says string }{
		{"{limits: {cpu: 3}}", "{type: Container, max: {cpu: 2}}", resources, `the 2 that LimitRange "l"`},
		{"{requests: {cpu: 1}}", "{type: Container, min: {cpu: 2}}", resources, "at least 2"},
		{"{requests: {cpu: 3}}", "{type: Container, default: {cpu: 2}}", resources + ".requests.cpu", `2 (set by LimitRange "l")`},
		{"{requests: {cpu: 1}, limits: {cpu: 3}}", "{type: Container, maxLimitRequestRatio: {cpu: 2}}", resources, "2 times"},
		{"{}", "{type: Pod, max: {cpu: 2}}", podPath, "no limit"},
	} {
		_, err := loadText(limited(test.resources, test.item))
		wantProblem(t, err, test.field, test.says)
	}
}

func TestPriority(t *testing.T) {
	high, usual := objectOf(kindPriorityClass, "high", "value: 9"), objectOf(kindPriorityClass, "usual", "value: -1\nglobalDefault: true")
	for text, want := range map[string]string{
		with(base, high):  "null",
		with(base, usual): "-1",
		with(inPod("priorityClassName: high"), high, usual):                                                           "9",
		with(inPod("priorityClassName: absent"), usual):                                                               "null",
		inPod("priorityClassName: system-node-critical"):                                                              "2000001000",
		with(inPod("priorityClassName: high")+"  runPolicy: {schedulingPolicy: {priorityClass: usual}}", high, usual): "-1",
	} {
		wantEqual(t, text, mustJSON(t, mustLoad(t, text).Priority), want)
	}
}

func TestDigestsFollowDataAndSalt(t *testing.T) {
	digests := func(body, salt string) map[string]string {
		return mustLoad(t, with(usesBoth, objectOf(kindConfigMap, "c", ""), objectOf(kindSecret, "s", body))).Digests(salt)
	}
	first := digests("data: {a: YQ==}", "x")
	wantEqual(t, "keys", strings.Join(sortedKeys(first), ","), "ConfigMap c,Secret s")
	wantEqual(t, "spelt otherwise", digests("stringData: {a: a}", "x")["Secret s"], first["Secret s"])
	wantEqual(t, "other value", digests("stringData: {a: b}", "x")["Secret s"] == first["Secret s"], false)
	wantEqual(t, "other salt", digests("stringData: {a: a}", "y")["Secret s"] == first["Secret s"], false)
}

func TestManifestIsReadyToApply(t *testing.T) {
	const fromCluster = "d, uid: u, resourceVersion: '7', finalizers: [kubernetes.io/pvc-protection]"
	input := mustLoad(t, with(fullList, objectOf(kindClaim, fromCluster, "status: {phase: Bound}")))
	text := mustManifest(t, input)
	var kinds []string
	for line := range strings.Lines(text) {
		if kind, ok := strings.CutPrefix(line, "kind: "); ok {
			kinds = append(kinds, strings.TrimSpace(kind))
		}
	}
	wantEqual(t, "kinds", strings.Join(kinds, " "), "ConfigMap PersistentVolumeClaim PersistentVolumeClaim PriorityClass PyTorchJob")
	for part, want := range map[string]bool{
		"name: full-x7k2p": true, "- a/b": true, "averageValue": true, `cpu: "4"`: true,
		"generateName": false, "namespace": false, "status": false, "uid": false, "resourceVersion": false, "pvc-protection": false,
	} {
		wantEqual(t, "has "+part, strings.Contains(text, part), want)
	}
	again := mustLoad(t, with(text, objectOf(kindSecret, "s", "stringData: {a: a, b: c}")))
	if diff := cmp.Diff(input.Digests(""), again.Digests("")); diff != "" {
		t.Error(diff)
	}
}

// wantUnrevealed loads a job with a Secret in which "hunter" is only ever in values.
func wantUnrevealed(t failer, secret string) (remarked bool) {
	t.Helper()
	input, err := Load([]File{{"job.yaml", []byte(inContainer("envFrom: [{secretRef: {name: s}}]"))}, {"secret.yaml", []byte(secret)}}, Options{})
	said := fmt.Sprint(err)
	if err == nil {
		said = fmt.Sprint(input.Notes, input.Missing, mustJSON(t, input.Job), mustManifest(t, input), input.Digests(""))
	}
	if strings.Contains(said, "hunter") || strings.Contains(said, "'h'") || strings.Contains(said, "31337") {
		t.Fatalf("revealed:\n%s\n%s", secret, said)
	}
	return err != nil || len(input.Notes) > 0
}

func TestMalformedSecretsRevealNothing(t *testing.T) {
	for _, body := range []string{
		"data: {a: hunter2!}", "data: {a: '${hunter2}'}", "data: hunter2", "data: [hunter2]", "stringData: {a: 31337}",
		"stringData: {a: [hunter2]}", "stringData: {a: {hunter2: x}}", "stringData: {a:hunter2}", "stringData:\n  a:hunter2",
		"stringData:\n  a: *hunter2", "stringData:\n  a: !!int hunter2", "stringData:\n  a: hunter2: x", "stringData:\n  a: {{ hunter2 }}",
		"stringData:\n  a: \"hunter2\\q\"", "stringData:\n  a: \"hunter2\\0\"", "stringData:\n  a: hunter1\n  a: hunter2",
		"stringData:\n  a: |\nhunter2: x\nhunter2: y", "stringData:\n  a: x\n---\n<hunter2>", "immutable: hunter2", "data: {a: aHVudGVyMgA=}",
	} {
		if !wantUnrevealed(t, objectOf(kindSecret, "s", body)) {
			t.Errorf("%q passed without a word", body)
		}
		wantUnrevealed(t, "kind: List\nitems:\n- "+strings.ReplaceAll(objectOf(kindSecret, "s", body), "\n", "\n  "))
	}
	wantUnrevealed(t, `{"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": hunter2"}`)
	wantUnrevealed(t, objectOf(kindSecret, `s, annotations: {kubectl.kubernetes.io/last-applied-configuration: [hunter2]}`, ""))
}

func TestAnyBareSecretValueIsUnrevealed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		punctuation := rapid.StringOfN(rapid.RuneFrom([]rune(" {}[]:,-&*!|>'\"#<?%@$\\")), 0, 3, -1)
		value := punctuation.Draw(t, "before") + "hunter2" + punctuation.Draw(t, "after")
		wantUnrevealed(t, objectOf(kindSecret, "s", rapid.SampledFrom([]string{"data", "stringData"}).Draw(t, "field")+":\n  a: "+value))
	})
}
