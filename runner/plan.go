package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/process"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/scheduler"
)

// Plan is what Submit would do on idle nodes.
type Plan struct {
	Kind      string           `json:"kind"`
	Name      string           `json:"name"`
	Namespace string           `json:"namespace"`
	Fits      bool             `json:"fits"`
	Message   string           `json:"message"`
	Replicas  []PlannedReplica `json:"replicas"`
	// Notes are in the order of their fields, and name no file or line, so that
	// the same job has the same plan however it was written down.
	Notes []spec.Note `json:"notes"`

	// Manifest is the resolved job for `kubectl apply`, without its Secrets.
	Manifest []byte `json:"-"`
	// Refusal is the error that Submit would give, or nil.
	Refusal error `json:"-"`
}

// PlannedReplica is where one replica would run, and what is injected into its main container.
type PlannedReplica struct {
	Name     string              `json:"name"`
	Type     string              `json:"type"`
	Index    int                 `json:"index"`
	Node     string              `json:"node"`
	Requests corev1.ResourceList `json:"requests"`
	Env      map[string]string   `json:"env"`
}

// Plan changes nothing, and needs no engine or image.
func (r *Runner) Plan(ctx context.Context, request Request) (*Plan, error) {
	d, err := r.newDraft(request, func(spec.Note) {})
	if err != nil {
		return nil, err
	}
	d.query.Planning = true
	fleet, err := node.Survey(ctx, d.query)
	if err != nil {
		return nil, err
	}
	defer fleet.Close()
	if err := d.useFleet(fleet); err != nil {
		return nil, err
	}
	decision := d.place()
	job := d.setup.Job
	plan := &Plan{Kind: job.Kind, Name: job.Name, Namespace: job.Namespace, Fits: !decision.Impossible, Message: decision.Message, Refusal: d.missing()}
	if plan.Refusal == nil {
		containers, err := d.rehearse(decision)
		if err != nil {
			return nil, err
		}
		d.noteRewrites(containers)
	}
	if plan.Refusal == nil && decision.Impossible {
		plan.Refusal = exitcode.Errorf(exitcode.NeverFits, "%s", d.neverFits(decision))
	}
	if d.setup.UsesHostNetwork(decision.Placement) && len(job.Replicas()) > 1 {
		d.note(spec.Note{Treatment: spec.Changed, Message: "on the host's network, free ports are picked when the job starts; those shown are examples"})
	}

	plan.Replicas, plan.Notes = d.plannedReplicas(decision), make([]spec.Note, len(d.notes))
	for i, n := range d.notes {
		plan.Notes[i] = spec.Note{Field: n.Field, Treatment: n.Treatment, Message: n.Message, Warning: n.Warning}
	}
	slices.SortFunc(plan.Notes, func(a, b spec.Note) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	})
	plan.Manifest, err = d.input.Manifest(job)
	return plan, err
}

func (d *draft) plannedReplicas(decision scheduler.Decision) []PlannedReplica {
	pods := d.pretend(decision)
	var planned []PlannedReplica
	var requests corev1.ResourceList
	for i, replica := range d.setup.Job.Replicas() {
		role := d.setup.Job.Role(replica.Role)
		if replica.Index == 0 {
			requests = role.Requests()
		}
		planned = append(planned, PlannedReplica{
			Name: replica.String(), Type: role.Type, Index: replica.Index, Node: pods.Replicas[i].Node,
			Requests: requests.DeepCopy(), Env: pods.Injected(replica),
		})
	}
	return planned
}

// noteRewrites shows the paths that the process engine would point at real directories.
func (d *draft) noteRewrites(containers []engine.Container) {
	if d.setup.EngineKind() != node.Process {
		return
	}
	const someRun = "RUN"
	for _, c := range containers {
		c.ID.Run = someRun
		for _, rewrite := range process.Rewrites(c, d.dir.Engine(someRun)) {
			d.note(spec.Note{
				Field:     fmt.Sprintf("%s.containers[%s].%s", d.setup.Job.PodField(c.ID.Role), c.ID.Container, rewrite.Field),
				Treatment: spec.Changed, Message: fmt.Sprintf("the process engine points %s at %s", rewrite.From, rewrite.To),
			})
		}
	}
}
