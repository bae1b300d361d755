package spec

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// TestMain seeds the property tests. -rapid.seed=0 makes them random.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// fullJob has something of everything that is checked or defaulted.
const fullJob = `apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: full, namespace: team, labels: {a: b}, annotations: {c: d}}
spec:
  successPolicy: AllWorkers
  enableDynamicWorker: true
  runPolicy:
    backoffLimit: 2
    activeDeadlineSeconds: 60
    cleanPodPolicy: All
    schedulingPolicy: {minAvailable: 1, minResources: {cpu: 2000m}}
  tfReplicaSpecs:
    ps: {` + smallTemplate + `}
    Worker:
      replicas: 2
      restartPolicy: ExitCode
      template:
        metadata: {name: x, labels: {e: f}}
        spec:
          terminationGracePeriodSeconds: 0
          serviceAccount: sa
          overhead: {cpu: 0.1}
          resources: {limits: {cpu: 8, memory: 8192Mi}}
          securityContext: {runAsUser: 0, supplementalGroups: [1], sysctls: [{name: net.core.somaxconn, value: "1"}]}
          hostAliases: [{ip: 10.0.0.1, hostnames: [db]}]
          initContainers:
          - {name: side, image: s, restartPolicy: Always, startupProbe: {tcpSocket: {port: 80}}}
          containers:
          - name: tensorflow
            image: trainer
            command: [python]
            ports: [{name: http, containerPort: 80}]
            envFrom: [{configMapRef: {name: c}}]
            env:
            - {name: A, value: a}
            - {name: B, valueFrom: {fieldRef: {fieldPath: "metadata.labels['e']"}}}
            - {name: C, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1024Ki}}}
            resources: {limits: {cpu: 2, nvidia.com/gpu: 1}, requests: {cpu: 1}}
            volumeMounts: [{name: shm, mountPath: /dev/shm, subPath: a}]
            readinessProbe: {httpGet: {port: http}}
            lifecycle: {preStop: {exec: {command: [sync]}}}
            securityContext: {capabilities: {add: [IPC_LOCK]}, seccompProfile: {type: Unconfined}}
          volumes:
          - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2048Mi}}
          - {name: host, hostPath: {path: /data, type: ""}}
          - {name: info, projected: {sources: [{downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.name}}]}}]}}
`

// wantStable checks that a job survives being normalised again, stored, and written as JSON or YAML.
func wantStable(t failer, text string) {
	t.Helper()
	input := mustLoad(t, text)
	job, again := input.Job, input.Job.DeepCopy()
	again.normalise()
	wantSameJob(t, again, job)

	stored := &Job{}
	if err := json.Unmarshal([]byte(mustJSON(t, job)), stored); err != nil {
		t.Fatalf("%v", err)
	}
	wantSameJob(t, stored, job)

	if diff := Diff(stored, job); len(diff) > 0 {
		t.Fatalf("a job differs from itself: %q", diff)
	}

	applied := mustLoad(t, mustManifest(t, input))
	wantSameJob(t, applied.Job, job)
	if !reflect.DeepEqual(applied.Objects.ConfigMaps, input.Objects.ConfigMaps) || !reflect.DeepEqual(applied.Priority, input.Priority) {
		t.Fatalf("the manifest lost an object:\n%s", mustManifest(t, input))
	}
	wantSameJob(t, mustLoad(t, mustJSON(t, job.Manifest())).Job, job)
}

func mustManifest(t failer, input *Input) string {
	t.Helper()
	text, err := input.Manifest(input.Job)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return string(text)
}

// fullList has what fullJob lacks: another kind, and the objects that come with a job.
const fullList = `kind: List
items:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: b}, binaryData: {d: AAE=}}
- {apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: YQ==}, stringData: {b: c}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: p}, spec: {resources: {requests: {storage: 1Gi}}}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 5}
- apiVersion: v1
  kind: LimitRange
  metadata: {name: l}
  spec: {limits: [{type: Container, max: {cpu: 4}, min: {memory: 1Mi}, maxLimitRequestRatio: {cpu: 8}}, {type: Pod, max: {cpu: 8}}]}
- apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: {generateName: full-, finalizers: [a/b]}
  spec:
    nprocPerNode: "2"
    elasticPolicy:
      minReplicas: 1
      rdzvPort: 29400
      rdzvConf: [{key: a, value: b}]
      metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 1000m}}}]
    pytorchReplicaSpecs:
      Worker:
        replicas: 2
        template:
          spec:
            priorityClassName: high
            imagePullSecrets: [{name: s}]
            tolerations: [{key: a, operator: Equal}]
            containers:
            - name: pytorch
              image: trainer
              env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: a, optional: false}}}]
              volumeMounts: [{name: c, mountPath: /c}, {name: p, mountPath: /p}]
            volumes:
            - {name: c, configMap: {name: c, items: [{key: a, path: x/y, mode: 0400}]}}
            - {name: p, persistentVolumeClaim: {claimName: p}}
`

var fullInputs = []string{fullJob, fullList}

func TestFullInputsAreStable(t *testing.T) {
	for _, text := range fullInputs {
		wantStable(t, text)
	}
}

// setters returns a function for each value in a tree, that replaces it.
func setters(tree any) []func(any) {
	var all []func(any)
	switch tree := tree.(type) {
	case map[string]any:
		for _, key := range sortedKeys(tree) {
			all = append(append(all, func(v any) { tree[key] = v }), setters(tree[key])...)
		}
	case []any:
		for i := range tree {
			all = append(append(all, func(v any) { tree[i] = v }), setters(tree[i])...)
		}
	}
	return all
}

func TestAnyValueAnywhereIsRefusedOrStable(t *testing.T) {
	values := []any{
		nil, "", "a", "1", "yes", "0644", "1e99", "1.0001m", "\x1b[2J", 0, 1, -1, 0.5, 1e30, true, false,
		[]any{}, []any{nil}, []any{"a"}, []any{map[string]any{}}, map[string]any{}, map[string]any{"a": 1},
	}
	rapid.Check(t, func(t *rapid.T) {
		var tree any
		if err := yaml.Unmarshal([]byte(rapid.SampledFrom(fullInputs).Draw(t, "input")), &tree); err != nil {
			t.Fatal(err)
		}
		places := setters(tree)
		for range rapid.IntRange(1, 3).Draw(t, "edits") {
			// The remainder of a large number is spread evenly, where a drawn index would mostly be small.
			place := rapid.Uint64Min(1<<32).Draw(t, "place") * 2654435761 % uint64(len(places))
			places[place](rapid.SampledFrom(values).Draw(t, "value"))
		}
		text := mustJSON(t, tree)
		if input, err := loadWith(Options{NameSuffix: "a", Overrides: everyOverride}, text); err == nil {
			wantSameJob(t, mustLoad(t, mustManifest(t, input)).Job, input.Job)
		}
		if _, err := loadText(text); err == nil {
			wantStable(t, text)
		} else if problems := problemsOf(t, err); strings.Contains(err.Error(), "\x1b") || strings.Count(err.Error(), "\n") != len(problems)-1 {
			t.Fatalf("not one plain line a problem: %q", err)
		}
	})
}

func TestDamagedTextIsRefusedOrStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(fullJob)).Draw(t, "at")
		end := min(at+rapid.IntRange(0, 20).Draw(t, "cut"), len(fullJob))
		text := fullJob[:at] + rapid.StringOfN(rapid.RuneFrom([]rune("\n\t {}[]:,-&*!|>'\"#<?%a1\x00é")), 0, 4, -1).Draw(t, "insert") + fullJob[end:]
		if _, err := loadText(text); err == nil {
			wantStable(t, text)
		} else {
			problemsOf(t, err)
		}
	})
}

func TestEqualAmountsAreEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		milli, mebi := rapid.Int64Range(0, 1<<20).Draw(t, "milli"), rapid.Int64Range(0, 1<<24).Draw(t, "mebi")
		cpus := []string{fmt.Sprint(milli, "m"), fmt.Sprintf("%d.%03d", milli/1000, milli%1000), fmt.Sprint(milli, "e-3")}
		memories := []string{fmt.Sprint(mebi, "Mi"), fmt.Sprint(mebi<<10, "Ki"), fmt.Sprint(mebi << 20)}
		var first *Job
		for i := range cpus {
			job := mustLoad(t, inContainer(fmt.Sprintf("resources: {limits: {cpu: %s, memory: %s}}", cpus[i], memories[i]))).Job
			if requests := job.Roles[0].Requests(); requests.Cpu().MilliValue() != milli || requests.Memory().Value() != mebi<<20 {
				t.Fatalf("%s and %s became %v", cpus[i], memories[i], requests)
			}
			if first == nil {
				first = job
			}
			wantSameJob(t, job, first)
		}
	})
}

func TestAnyArgumentSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := []string{strings.ReplaceAll(rapid.String().Draw(t, "argument"), "\x00", "")}
		input := mustLoad(t, base)
		input.Job.Roles[0].Template.Spec.Containers[0].Args = want
		for _, text := range []string{mustJSON(t, input.Job.Manifest()), mustManifest(t, input)} {
			if got := mustLoad(t, text).Job.Roles[0].Template.Spec.Containers[0].Args; !reflect.DeepEqual(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}
