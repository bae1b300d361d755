package runner

import (
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/store"
)

// Object is a run as the Kubeflow object, with tfrun's own fields in its status.
type Object struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       any      `json:"spec"`
	Status     Status   `json:"status"`
}

// Metadata has the run's id as its UID.
type Metadata struct {
	Name              string            `json:"name"`
	Namespace         string            `json:"namespace"`
	UID               string            `json:"uid"`
	CreationTimestamp time.Time         `json:"creationTimestamp"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
}

// Status begins with the operator's fields, whose times are whole seconds as they are there.
type Status struct {
	StartTime       time.Time             `json:"startTime,omitzero"`
	CompletionTime  time.Time             `json:"completionTime,omitzero"`
	Conditions      []store.Condition     `json:"conditions"`
	ReplicaStatuses map[string]RoleCounts `json:"replicaStatuses"`

	Phase        store.Phase    `json:"phase"`
	Reason       string         `json:"reason,omitempty"`
	Message      string         `json:"message,omitempty"`
	ExitCode     *int           `json:"exitCode,omitempty"`
	Queue        *store.Wait    `json:"queue,omitempty"`
	FirstFailure *store.Failure `json:"firstFailure,omitempty"`
	// DecidingFailure is the exit that failed the job, which may be a later one.
	DecidingFailure *store.Failure `json:"decidingFailure,omitempty"`
	// Holding says that the run has capacity reserved.
	Holding  bool      `json:"holding"`
	Priority int       `json:"priority"`
	Engine   string    `json:"engine"`
	Replicas []Replica `json:"replicas"`

	// Elapsed is the exact time from admission to the verdict, or to now.
	Elapsed time.Duration `json:"-"`
}

// RoleCounts are one role's, as the operator counts.
type RoleCounts struct {
	Active    int    `json:"active,omitempty"`
	Succeeded int    `json:"succeeded,omitempty"`
	Failed    int    `json:"failed,omitempty"`
	Selector  string `json:"selector,omitempty"`
}

// Replica is the exact truth about one index.
type Replica struct {
	Name       string             `json:"name"`
	Type       string             `json:"type"`
	Index      int                `json:"index"`
	Node       string             `json:"node,omitempty"`
	GPUs       []string           `json:"gpus"`
	Phase      store.ReplicaPhase `json:"phase"`
	Conditions []store.Condition  `json:"conditions"`
	// Attempts are the starts of its main container.
	Attempts []Attempt `json:"attempts"`
	// OtherAttempts are those of its init containers and sidecars.
	OtherAttempts []Attempt `json:"otherAttempts,omitempty"`
}

// Attempt is one start of one container.
type Attempt struct {
	Number     int       `json:"number"`
	Container  string    `json:"container"`
	Node       string    `json:"node"`
	GPUs       []string  `json:"gpus"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	ExitCode   *int      `json:"exitCode,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Message    string    `json:"message,omitempty"`
}

// Get describes one run.
func (r *Runner) Get(id string) (*Object, error) {
	run, err := r.load(id)
	if err != nil {
		return nil, err
	}
	object := run.object()
	r.addFallbackMessages(run, object)
	return object, nil
}

// List describes the live runs, or all of them, oldest first.
func (r *Runner) List(all bool) ([]*Object, error) {
	var runs []stored
	err := r.home.Store.View(func(tx *store.Tx) error {
		list := tx.LiveRuns
		if all {
			list = tx.AllRuns
		}
		found, err := list()
		slices.SortFunc(found, byAge)
		runs = make([]stored, len(found))
		for i := 0; i < len(found) && err == nil; i++ {
			runs[i], err = read(tx, found[i].ID)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	objects := make([]*Object, len(runs))
	for i, run := range runs {
		objects[i] = run.object()
	}
	return objects, nil
}

func (run stored) object() *Object {
	job, manifest := run.setup.Job, run.setup.Job.Manifest()
	apiVersion, _ := manifest["apiVersion"].(string)
	return &Object{
		APIVersion: apiVersion,
		Kind:       job.Kind,
		Metadata: Metadata{
			Name: job.Name, Namespace: job.Namespace, UID: run.Run.ID,
			CreationTimestamp: wholeSeconds(run.Run.CreatedAt), Labels: job.Labels, Annotations: job.Annotations,
		},
		Spec:   manifest["spec"],
		Status: run.status(),
	}
}

func (run stored) status() Status {
	status := Status{
		StartTime:       wholeSeconds(run.Run.AdmittedAt),
		Conditions:      conditions(run.Run.Conditions),
		ReplicaStatuses: run.counts(),
		Phase:           run.Run.Phase,
		Queue:           run.Run.Wait,
		FirstFailure:    run.Run.FirstFailure,
		Priority:        run.setup.Priority,
		Holding:         run.Run.Admitted,
		Engine:          run.setup.EngineKind(),
	}
	end := time.Now()
	if v := run.Run.Verdict; v != nil {
		end, status.CompletionTime = v.At, wholeSeconds(v.At)
		status.Reason, status.Message, status.ExitCode, status.DecidingFailure = v.Reason, v.Message, &v.ExitCode, v.Cause
	}
	if !run.Run.AdmittedAt.IsZero() {
		status.Elapsed = end.Sub(run.Run.AdmittedAt)
	}
	for _, replica := range run.Replicas {
		status.Replicas = append(status.Replicas, run.describe(replica))
	}
	return status
}

// counts are derived each time. The operator leaves replicas running after the
// verdict, so a stopped one counts as it would there.
func (run stored) counts() map[string]RoleCounts {
	job := run.setup.Job
	counts := map[string]RoleCounts{}
	for _, role := range job.Roles {
		counts[role.Type] = RoleCounts{Selector: job.Selector(role.Name)}
	}
	for _, r := range run.Replicas {
		role := job.Role(r.Role).Type
		c := counts[role]
		ran := slices.ContainsFunc(r.Attempts, func(a store.Attempt) bool { return a.Container == job.MainContainer() && a.Started() })
		switch {
		case r.Phase == store.ReplicaFailed:
			c.Failed++
		case r.Phase == store.ReplicaSucceeded, run.Run.Phase == store.Succeeded:
			c.Succeeded++
		case r.Phase == store.ReplicaRunning, r.Phase == store.ReplicaStopped && ran:
			c.Active++
		}
		counts[role] = c
	}
	return counts
}

func (run stored) describe(r store.Replica) Replica {
	replica := Replica{
		Name: r.Name(), Type: run.setup.Job.Role(r.Role).Type, Index: r.Index, Node: r.Node,
		GPUs: append([]string{}, r.GPUs...), Phase: r.Phase, Conditions: conditions(r.Conditions), Attempts: []Attempt{},
	}
	for _, a := range r.Attempts {
		if !a.Started() || a.Container == engine.Holder {
			continue
		}
		attempt := Attempt{
			Number: a.Number, Container: a.Container, Node: a.Node, GPUs: append([]string{}, a.GPUs...),
			StartedAt: a.StartedAt.UTC(), FinishedAt: a.FinishedAt.UTC(), Reason: a.Reason, Message: a.Message,
		}
		if a.State == store.AttemptExited {
			attempt.ExitCode = &a.ExitCode
		}
		if a.Container == run.setup.Job.MainContainer() {
			replica.Attempts = append(replica.Attempts, attempt)
		} else {
			replica.OtherAttempts = append(replica.OtherAttempts, attempt)
		}
	}
	return replica
}

func conditions(stored []store.Condition) []store.Condition {
	list := make([]store.Condition, len(stored))
	for i, c := range stored {
		c.LastUpdateTime, c.LastTransitionTime = wholeSeconds(c.LastUpdateTime), wholeSeconds(c.LastTransitionTime)
		list[i] = c
	}
	return list
}

func wholeSeconds(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }
