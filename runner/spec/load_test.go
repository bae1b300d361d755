package spec

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// wantSameJob is stricter than cmp.Equal, which takes 1Gi and 1073741824 for equal.
func wantSameJob(t failer, got, want *Job) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("the jobs differ:\n%s\n%s\n%s", cmp.Diff(want, got), mustJSON(t, want), mustJSON(t, got))
	}
}

func mustJSON(t failer, value any) string {
	t.Helper()
	data, err := json.MarshalIndent(value, "", "\t")
	if err != nil {
		t.Fatalf("%v", err)
	}
	return string(data)
}

func TestDefaults(t *testing.T) {
	input := mustLoad(t, edit("replicas: 2", "", "trainer:1", "trainer")+"            resources: {limits: {cpu: 0.5, memory: 1024Mi}}\n")
	const want = `apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: mnist, namespace: default}
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        metadata: {}
        spec:
          containers:
          - name: tensorflow
            image: trainer
            imagePullPolicy: Always
            ports: [{name: tfjob-port, containerPort: 2222, protocol: TCP}]
            resources: {limits: {cpu: 500m, memory: 1Gi}, requests: {cpu: 500m, memory: 1Gi}}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
`
	var manifest map[string]any
	if err := yaml.Unmarshal([]byte(want), &manifest); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(mustJSON(t, manifest), mustJSON(t, input.Job.Manifest())); diff != "" {
		t.Error(diff)
	}
	wantEqual(t, "notes", len(input.Notes), 0)
}

func TestDefaultPullPolicy(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string]corev1.PullPolicy{
		"a": "Always", "a:latest": "Always", "host:5000/a": "Always", "a:latest" + digest: "Always",
		"a:1": "IfNotPresent", "a" + digest: "IfNotPresent",
	} {
		wantEqual(t, image, mustLoad(t, edit("trainer:1", image)).Job.Roles[0].Template.Spec.Containers[0].ImagePullPolicy, want)
	}
}

func TestEqualJobsHoweverSpelt(t *testing.T) {
	for name, pair := range map[string][2]string{
		"role case":    {base, edit("Worker", "WORKER")},
		"whole float":  {base, edit("replicas: 2", "replicas: 2.0")},
		"last key":     {edit("replicas: 2", "replicas: 3"), inWorker("replicas: 3")},
		"empty values": {base, inContainer("env: []", "args:", "resources: {limits: {cpu: null}}", "securityContext: {capabilities: {add: []}}", "lifecycle: {}")},
		"pod defaults": {base, inPod("restartPolicy: Always", "dnsPolicy: ClusterFirst", "securityContext: {}", "nodeSelector: {}", "hostNetwork: no")},
		"run defaults": {base, inSpec(`successPolicy: ""`, "runPolicy: {cleanPodPolicy: None, suspend: false, schedulingPolicy: {}}")},
		"port":         {base, inContainer("ports: [{name: tfjob-port, containerPort: 2222}]")},
		"old policies": {inSpec("runPolicy: {backoffLimit: 0, activeDeadlineSeconds: 9}"), inSpec("backoffLimit: 0", "activeDeadlineSeconds: 9")},
		"emptyDir":     {inPod("volumes: [{name: a, emptyDir: {}}]"), inPod("volumes: [{name: a, emptyDir: }]")},
		"YAML 1.1":     {inPod("hostIPC: true", "volumes: [{name: a, secret: {secretName: a}}]"), inPod("hostIPC: on", "volumes: [{name: a, secret: {secretName: a, defaultMode: 0644}}]")},
		"quantities": {
			inContainer("resources: {limits: {cpu: 1, memory: 1Gi, nvidia.com/gpu: 1}}"),
			inContainer(`resources: {limits: {cpu: 1000m, memory: 1073741824, nvidia.com/gpu: "1"}, requests: {cpu: "1.0", memory: 1024Mi}}`),
		},
		"anchors": {inRoles(roleLine("PS", "replicas: 1, ")), edit("Worker:", "Worker: &w") + "    PS: {<<: *w, replicas: 1}\n"},
		"from a cluster": {base, edit("name: mnist", `{name: mnist, namespace: default, uid: u, generation: 2, creationTimestamp: "2024-01-02T03:04:05Z",
    annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}, managedFields: [{fieldsV1: {"f:spec": {}}}]}`) + "status: {conditions: [{type: Created}]}\n"},
		"PyTorch defaults":          {jobOf("PyTorchJob", "elasticPolicy: {}", "Worker=2"), jobOf("PyTorchJob", "nprocPerNode: auto\n  elasticPolicy: {rdzvBackend: c10d, maxReplicas: 2, standalone: false}", "worker=2")},
		"another group's container": {jobOf("XGBoostJob", "", "Master=1"), strings.NewReplacer("kubeflow.org", "example.com", "name: xgboost", "name: xgboostjob").Replace(jobOf("XGBoostJob", "", "Master=1"))},
		"list":                      {base, "kind: List\nitems:\n- " + strings.ReplaceAll(base, "\n", "\n  ")},
	} {
		t.Run(name, func(t *testing.T) { wantSameJob(t, mustLoad(t, pair[1]).Job, mustLoad(t, pair[0]).Job) })
	}
}

func TestFilesHoweverSaved(t *testing.T) {
	clean := inContainer("args:", "- |", "  é/😀", "  two")
	want := mustLoad(t, clean).Job
	asJSON := mustJSON(t, want.Manifest())
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			if err != nil {
				t.Fatal(err)
			}
			return encoded
		}
	}
	savers := map[string]func(string) string{
		"plain":          strings.Clone,
		"BOM":            func(text string) string { return "\uFEFF" + text },
		"CRLF":           strings.NewReplacer("\n", "\r\n").Replace,
		"separators":     func(text string) string { return "---\n# comment\n---\n" + text + "\n---\n" },
		"UTF-16LE":       utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":       utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE, bare": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE, bare": utf16(unicode.BigEndian, unicode.IgnoreBOM),
	}
	for name, save := range savers {
		t.Run(name, func(t *testing.T) {
			for _, text := range []string{clean, asJSON} {
				input := mustLoad(t, save(text))
				wantSameJob(t, input.Job, want)
				wantEqual(t, "notes", len(input.Notes), 0)
			}
		})
	}
	t.Run("JSON escapes, and a second value", func(t *testing.T) {
		wantSameJob(t, mustLoad(t, strings.Replace(asJSON, "é/😀", `\u00e9\/\ud83d\ude00`, 1)+`{"kind":"Service"}`).Job, want)
	})
}

func TestJSONProblemsHaveLines(t *testing.T) {
	_, err := loadText("{\n\t\"apiVersion\": \"kubeflow.org/v1\", \"kind\": \"TFJob\",\n\t\"metadata\": {\n\n\t\t\"name\": 5}}")
	last := problemsOf(t, err)[1]
	wantEqual(t, "place", position(last.Field, last.Line), "metadata.name:5")
}

func TestAnotherGroupsContainerKeepsItsReferences(t *testing.T) {
	const ref = "env: [{name: A, valueFrom: {resourceFieldRef: {containerName: tensorflow, resource: limits.cpu}}}]"
	foreign := strings.NewReplacer("kubeflow.org", "example.com", "tensorflow", "main").Replace(inContainer(ref))
	wantSameJob(t, mustLoad(t, foreign).Job, mustLoad(t, inContainer(ref)).Job)
}

func TestGenerateNameIsCutToFit(t *testing.T) {
	job := mustLoad(t, edit("name: mnist", "generateName: "+strings.Repeat("m", 70))).Job
	wantEqual(t, "name", job.Name, strings.Repeat("m", 58)+"x7k2p")
}
