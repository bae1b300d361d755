package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// These types spell out the JSON that scripts rely on. They are not tfrun's
// own, so that a renamed field fails a test.

type object struct {
	APIVersion, Kind string
	Metadata         struct{ Name, Namespace, UID string }
	Spec             map[string]any
	Status           status
}

type status struct {
	StartTime, CompletionTime time.Time
	Conditions                []condition
	ReplicaStatuses           map[string]counts
	Phase, Reason, Message    string
	ExitCode                  *int
	Holding                   bool
	Queue                     *struct {
		Position int
		Message  string
	}
	FirstFailure *failure
	Replicas     []replica
}

type condition struct{ Type, Status, Reason, Message string }

type counts struct{ Active, Succeeded, Failed int }

type failure struct {
	Replica, Container string
	Attempt, ExitCode  int
	Reason             string
}

type replica struct {
	Name, Type, Node, Phase string
	Index                   int
	GPUs                    []string
	Conditions              []condition
	Attempts                []attempt
}

type attempt struct {
	Number                int
	Node, Reason          string
	GPUs                  []string
	StartedAt, FinishedAt time.Time
	ExitCode              *int
}

type event struct {
	Time                  time.Time
	Reason, Role, Message string
	Index                 *int
	Attempt               int
}

// decode reads text that must be exactly one JSON value.
func decode[T any](f *fixture, text string) (value T) {
	f.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		f.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func (f *fixture) get(job string) object {
	f.Helper()
	return decode[object](f, f.ok("status", job, "-o", "json"))
}

func (f *fixture) status(job string) status {
	f.Helper()
	return f.get(job).Status
}

// reaches waits until a job is in a phase.
func (f *fixture) reaches(job, phase string) status {
	f.Helper()
	return f.statusWhen(job, "is "+phase, func(s status) bool { return s.Phase == phase })
}

// statusWhen waits for a condition, and gives up as soon as the run is over without it.
func (f *fixture) statusWhen(job, what string, condition func(status) bool) (s status) {
	f.Helper()
	eventually(func() bool {
		s = f.status(job)
		return condition(s) || s.ExitCode != nil && !s.Holding
	})
	if !condition(s) {
		f.Fatalf("gave up waiting until %s %s: it is %s, with %v", job, what, s.Phase, s.phases())
	}
	return s
}

// ps gives the ids of the runs that `tfrun ps` lists.
func (f *fixture) ps(flags ...string) (ids []string) {
	f.Helper()
	list := decode[struct{ Items []object }](f, f.ok(append([]string{"ps", "-o", "json"}, flags...)...))
	for _, item := range list.Items {
		ids = append(ids, item.Metadata.UID)
	}
	return ids
}

// events gives a job's events: all, or those with one of the reasons.
func (f *fixture) events(job string, reasons ...string) (events []event) {
	f.Helper()
	for line := range strings.Lines(f.ok("events", job, "-o", "json")) {
		if e := decode[event](f, line); len(reasons) == 0 || slices.Contains(reasons, e.Reason) {
			events = append(events, e)
		}
	}
	return events
}

// replica is the zero value if there is none of that name.
func (s status) replica(name string) replica {
	for _, r := range s.Replicas {
		if r.Name == name {
			return r
		}
	}
	return replica{}
}

func (s status) phases() map[string]string {
	phases := map[string]string{}
	for _, r := range s.Replicas {
		phases[r.Name] = r.Phase
	}
	return phases
}

// exitCodes has one for each attempt, and -1 for an attempt that still runs.
func (r replica) exitCodes() (codes []int) {
	for _, a := range r.Attempts {
		code := -1
		if a.ExitCode != nil {
			code = *a.ExitCode
		}
		codes = append(codes, code)
	}
	return codes
}

// conditionOf is the zero value if there is none of that type.
func conditionOf(conditions []condition, kind string) condition {
	for _, c := range conditions {
		if c.Type == kind {
			return c
		}
	}
	return condition{}
}
