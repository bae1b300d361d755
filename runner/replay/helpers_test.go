package replay

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const recorded = "../spec/testdata/operator-cases"

type object = map[string]any

// cluster builds the dump of a TFJob named train. Times are seconds from its creation.
type cluster struct {
	items []object
	logs  map[string]string
}

func at(second int) string {
	return time.Date(2026, 3, 14, 2, 10, second, 0, time.UTC).Format(time.RFC3339)
}

// parse reads an object in YAML's flow style.
func parse(format string, args ...any) (o object) {
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), &o); err != nil {
		panic(err)
	}
	return o
}

// merge sets fields, in maps at any depth.
func merge(into, from object) object {
	for key, value := range from {
		inner, isMap := value.(object)
		if existing, ok := into[key].(object); ok && isMap {
			value = merge(existing, inner)
		}
		into[key] = value
	}
	return into
}

const podSpec = `{containers: [{name: tensorflow, image: "train:1", command: [train]}]}`

// newCluster's job failed at that second, or has no verdict if it is 0.
func newCluster(workers int, restart string, failed int) *cluster {
	conditions := fmt.Sprintf(`{type: Created, status: "True", lastTransitionTime: %q}`, at(0))
	if failed > 0 {
		conditions += fmt.Sprintf(`, {type: Failed, status: "True", reason: TFJobFailed, lastTransitionTime: %q,
			message: "TFJob ml/train has failed because 1 Worker replica(s) failed."}`, at(failed))
	}
	return &cluster{logs: map[string]string{}, items: []object{parse(`{apiVersion: kubeflow.org/v1, kind: TFJob,
		metadata: {name: train, namespace: ml, uid: job, creationTimestamp: %q}, status: {conditions: [%s]},
		spec: {tfReplicaSpecs: {Worker: {replicas: %d, restartPolicy: %s, template: {spec: %s}}}}}`, at(0), conditions, workers, restart, podSpec)}}
}

func running(since int) string { return fmt.Sprintf(`state: {running: {startedAt: %q}}`, at(since)) }

func exited(code int, reason string, second int) string {
	return fmt.Sprintf(`state: {terminated: {exitCode: %d, reason: %s, startedAt: %q, finishedAt: %q}}`, code, reason, at(1), at(second))
}

// pod takes the main container's status, and then any other fields.
func (c *cluster) pod(index int, status string, fields ...string) *cluster {
	phase := "Pending"
	if strings.HasPrefix(status, "state: {running") {
		phase = "Running"
	} else if strings.HasPrefix(status, "state: {terminated") {
		phase = "Failed"
	}
	pod := parse(`{apiVersion: v1, kind: Pod, spec: %[3]s, status: {phase: %[4]s, containerStatuses: [{name: tensorflow, %[5]s}]},
		metadata: {name: train-worker-%[1]d, namespace: ml, uid: pod%[1]d, creationTimestamp: %[2]q, labels: {
		training.kubeflow.org/job-name: train, training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "%[1]d"}}}`,
		index, at(0), podSpec, phase, status)
	for _, text := range fields {
		merge(pod, parse("{%s}", text))
	}
	return c.add(pod)
}

func (c *cluster) add(o object) *cluster {
	c.items = append(c.items, o)
	return c
}

// event is about a worker, or about the job if the index is negative.
func (c *cluster) event(index, second int, reason, message string, fields ...string) *cluster {
	about := fmt.Sprintf(`{kind: Pod, namespace: ml, name: train-worker-%d, uid: pod%[1]d}`, index)
	if index < 0 {
		about = `{kind: TFJob, namespace: ml, name: train, uid: job}`
	}
	event := parse(`{apiVersion: v1, kind: Event, metadata: {name: e.%04d, namespace: ml}, involvedObject: %s,
		reason: %s, message: %q, firstTimestamp: %q, lastTimestamp: %[5]q, count: 1}`, len(c.items), about, reason, message, at(second))
	for _, text := range fields {
		merge(event, parse("{%s}", text))
	}
	return c.add(event)
}

func (c *cluster) log(index int, text string) *cluster {
	c.logs[fmt.Sprintf("logs/train-worker-%d.log", index)] = text + "\n"
	return c
}

func list(items []object) string {
	text, err := yaml.Marshal(object{"apiVersion": "v1", "kind": "List", "items": items})
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (c *cluster) open(t *testing.T) *Incident {
	t.Helper()
	c.logs["dump.yaml"] = list(c.items)
	return open(t, write(t, c.logs))
}

func write(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func open(t *testing.T, path string) *Incident {
	t.Helper()
	incident, err := Open(path, nil, "")
	must(t, err)
	return incident
}

// brief is like "worker-1 137 OOMKilled", with ? for no code, and then any replicas tied with it.
func brief(f *Failure) string {
	if f == nil {
		return "none"
	}
	code := "?"
	if f.ExitCode != nil {
		code = strconv.Itoa(*f.ExitCode)
	}
	text := f.Replica + " " + code + " " + f.Reason
	for _, tied := range f.TiedWith {
		text += " =" + tied.Replica
	}
	return text
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}
