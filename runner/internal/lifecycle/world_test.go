package lifecycle

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world plays the supervisor's part: it shows Next a table of containers, and
// applies the actions to that table. Time moves only when a test says so.
type world struct {
	t          failer
	job        Job
	record     store.Record
	seen       Observed
	events     []store.Event
	now        time.Time
	epoch      string
	containers map[string]engine.Status
	machines   map[string]string // by container name
	silent     map[string]bool
	starts     map[string]int
	signalled  []string
	injected   bool
	// drop, if set, loses some actions, as a crash would.
	drop func() bool
}

// role writes one entry of tfReplicaSpecs. Extra is more of the pod's spec.
func role(name string, replicas int, policy string, extra ...string) string {
	pod := strings.Join(extra, ", ")
	if !strings.Contains(pod, "containers: [{name: tensorflow") {
		pod = strings.Join(append(extra, "containers: [{name: tensorflow, image: i}]"), ", ")
	}
	return fmt.Sprintf("%s: {replicas: %d, restartPolicy: %s, template: {spec: {%s}}}", name, replicas, policy, pod)
}

func queued(t failer, policies string, roles ...string) *world {
	t.Helper()
	text := fmt.Sprintf("{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: j}, spec: {tfReplicaSpecs: {%s}, %s}}", strings.Join(roles, ", "), policies)
	return queuedManifest(t, text)
}

func queuedManifest(t failer, text string) *world {
	t.Helper()
	input, err := spec.Load([]spec.File{{Name: "job.yaml", Data: []byte("---\n" + text)}}, spec.Options{})
	if err != nil {
		t.Fatalf("%v", err)
	}
	w := &world{
		t: t, job: Job{Job: input.Job, Isolated: true}, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		seen:       Observed{Logged: map[string]bool{}, Health: map[string]Health{}},
		containers: map[string]engine.Status{}, starts: map[string]int{}, machines: map[string]string{},
	}
	w.record = Submit(w.job, "1r", w.now).Record
	return w
}

func running(t failer, policies string, roles ...string) *world {
	t.Helper()
	return queued(t, policies, roles...).admit().settle()
}

// admit puts the first replicas on the given machines, and the rest on this one.
func (w *world) admit(machines ...string) *world {
	holdings := make([]store.Holding, len(w.record.Replicas))
	for i, machine := range machines {
		holdings[i].Machine = machine
	}
	w.record = Admit(w.job, w.record, holdings, w.now).Record
	w.seen.Released = map[string]bool{}
	return w
}

// step makes one pass, and reports whether anything moved.
func (w *world) step() bool {
	seen := w.seen
	seen.Snapshots = map[string]engine.Snapshot{}
	for _, r := range w.record.Replicas {
		if !w.silent[r.Machine] {
			seen.Snapshots[r.Machine] = engine.Snapshot{Epoch: w.epoch}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.containers)) {
		if snapshot, answers := seen.Snapshots[w.machines[name]]; answers {
			snapshot.Containers = append(snapshot.Containers, w.containers[name])
			seen.Snapshots[w.machines[name]] = snapshot
		}
	}
	before := fmt.Sprintf("%+v", w.record)
	step := Next(w.job, w.record, seen, w.now)
	if fmt.Sprintf("%+v", w.record) != before {
		w.t.Fatalf("Next changed its argument")
	}
	moved := !reflect.DeepEqual(step.Record, w.record)
	w.record, w.events = step.Record, append(w.events, step.Events...)
	for _, action := range step.Actions {
		if w.drop != nil && w.drop() {
			return true
		}
		moved = w.apply(action) || moved
	}
	return moved
}

func (w *world) apply(action Action) bool {
	c := w.containers[action.Name]
	switch action.Verb {
	case Create:
		w.containers[action.Name] = engine.Status{Name: action.Name, ID: action.ID}
		w.machines[action.Name] = action.Machine
	case Start:
		c.State, c.StartedAt = engine.Running, w.now
		w.containers[action.Name] = c
		w.starts[action.Name]++
		w.seen.Health[action.Name] = Health{Hooked: true, Started: true, Ready: true}
	case Stop:
		if slices.Contains(w.signalled, action.Name) {
			return false
		}
		w.signalled = append(w.signalled, action.Name)
	case Inject, Lift:
		before := w.injected
		w.injected = action.Verb == Inject
		w.seen.Injections[action.Fault].Undone = !w.injected
		return w.injected != before
	case Kill:
		w.end(action.Name, engine.Status{ExitCode: engine.ExitKilled, Signalled: true})
	case Remove:
		delete(w.containers, action.Name)
		if action.Event != nil {
			w.events = append(w.events, *action.Event)
		}
	case Release:
		maps.DeleteFunc(w.containers, func(name string, _ engine.Status) bool { return w.machines[name] == action.Machine })
		w.seen.Released[action.Machine] = true
	}
	return true
}

func (w *world) settle() *world {
	w.t.Helper()
	for range 100 {
		if !w.record.Run.Live() || !w.step() {
			return w
		}
	}
	w.t.Fatalf("the run never comes to rest")
	return nil
}

func (w *world) wait(d time.Duration) *world {
	w.now = w.now.Add(d)
	return w.settle()
}

// live names the running container of "worker-1" or "worker-1/sidecar", or is empty.
func (w *world) live(who string) string {
	replica, container, named := strings.Cut(who, "/")
	if !named {
		container = w.job.MainContainer()
	}
	for name, c := range w.containers {
		if c.State == engine.Running && fmt.Sprintf("%s-%d", c.ID.Role, c.ID.Index) == replica && c.ID.Container == container {
			return name
		}
	}
	return ""
}

func (w *world) end(name string, how engine.Status) {
	w.t.Helper()
	c, exists := w.containers[name]
	if !exists {
		w.t.Fatalf("no such container runs")
	}
	how.Name, how.ID, how.StartedAt, how.State, how.FinishedAt = c.Name, c.ID, c.StartedAt, engine.Exited, w.now
	w.containers[name], w.seen.Logged[name] = how, true
}

// exit ends a container a moment from now. No pass sees it yet.
func (w *world) exit(who string, code int) *world {
	w.t.Helper()
	w.now = w.now.Add(time.Millisecond)
	w.end(w.live(who), engine.Status{ExitCode: code})
	return w
}

// state is the run and each replica with the starts of its main container: "Running ps-0=Running/1 ...".
func (w *world) state() string {
	words := []string{string(w.record.Run.Phase)}
	if v := w.record.Run.Verdict; v != nil {
		words[0] += "(" + v.Reason + ")"
	}
	for _, r := range w.record.Replicas {
		starts := 0
		for _, a := range r.Attempts {
			if a.Container == w.job.MainContainer() && a.Started() {
				starts++
			}
		}
		words = append(words, fmt.Sprintf("%s=%s/%d", r.Name(), r.Phase, starts))
	}
	return strings.Join(words, " ")
}

func (w *world) want(state string) *world {
	w.t.Helper()
	if got := w.state(); got != state {
		w.t.Fatalf("\n got %s\nwant %s", got, state)
	}
	return w
}

func (w *world) wantFirstFailure(want string) *world {
	w.t.Helper()
	got := "none"
	if f := w.record.Run.FirstFailure; f != nil {
		got = fmt.Sprintf("%s/%s#%d %d %s", f.Replica, f.Container, f.Attempt, f.ExitCode, f.Reason)
	}
	if got != want {
		w.t.Fatalf("the first failure is %s, want %s", got, want)
	}
	return w
}

func (w *world) wantLive(live bool, who ...string) *world {
	w.t.Helper()
	for _, one := range who {
		if (w.live(one) != "") != live {
			w.t.Fatalf("%s: running is %t, want %t", one, !live, live)
		}
	}
	return w
}

func (w *world) conditions() string {
	var words []string
	for _, c := range w.record.Run.Conditions {
		words = append(words, c.Type+"="+c.Status)
	}
	return strings.Join(words, " ")
}
