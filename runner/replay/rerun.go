package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/replay/internal/rebuild"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// Rerun is an incident, made ready to run on this machine.
type Rerun struct {
	// Request is for the runner to submit.
	Request runner.Request
	// Notes say where the run will differ from the cluster's.
	Notes []string

	incident *Incident
	job      *rebuild.Job
	// supplied are the user's own files, and injected the faults that stand in for outside causes.
	supplied []spec.File
	injected []string
	hide     func(string) string
	// cutShort says that Limit ended the run.
	cutShort atomic.Bool
}

// longestWait bounds how long a replica runs before an outside cause is injected.
const longestWait = time.Minute

// Rerun completes a request, which has the user's flags and files, with the dump's job.
// Without allowHost, it refuses a job that would reach outside its containers.
func (in *Incident) Rerun(request runner.Request, allowHost bool) (*Rerun, error) {
	for _, variable := range request.Overrides.Env {
		name, value, _ := strings.Cut(variable, "=")
		in.masker.AddVariable(name, value)
	}
	r := &Rerun{incident: in, supplied: request.Files, hide: in.masker.All()}
	if err := r.prepare(request, allowHost); err != nil {
		return nil, badInput("%s", r.hide(runner.Refuse(err).Error.Message))
	}
	return r, nil
}

func (r *Rerun) prepare(request runner.Request, allowHost bool) (err error) {
	var culprit string
	if first := r.incident.Report.FirstFailure; first != nil {
		culprit = first.Replica
	}
	if r.job, err = rebuild.From(r.incident.job, culprit); err != nil {
		return err
	}
	manifest, err := r.job.Manifest(r.supplied, rebuild.Unchanged)
	credentials, credentialsErr := r.job.Credentials(rebuild.Unchanged)
	if err = errors.Join(err, credentialsErr); err != nil {
		return err
	}
	request.Files = append([]spec.File{{Name: r.job.FileName(), Data: manifest}, {Name: "its credentials", Data: credentials}}, r.supplied...)
	input, err := spec.Load(request.Files, spec.Options{Overrides: request.Overrides})
	if err != nil {
		return err
	}
	if fields := r.job.HostAccess(input.Job); !allowHost && len(fields) > 0 {
		return fmt.Errorf("the dump's job reaches outside its containers:\n  %s\n"+
			"If you trust it, pass --allow-host. A hostPath can instead be replaced with -v DIR:PATH", strings.Join(fields, "\n  "))
	}
	if !allowHost && request.Engine == node.Process {
		return errors.New("the process engine would run the dump's commands on this machine, with no container; if you trust them, pass --allow-host")
	}
	for _, secret := range input.Objects.Secrets {
		for _, value := range secret {
			r.incident.masker.Add(string(value))
		}
	}
	r.hide, r.Notes = r.incident.masker.All(), r.job.Notes

	// An image that the user names is meant as it is now, even under the recorded tag.
	request.PreferImages = maps.Clone(r.job.Digests)
	for _, image := range request.Overrides.Images {
		delete(request.PreferImages, image[strings.IndexByte(image, '=')+1:])
	}
	r.injectOutsideCauses(input.Job)
	request.Faults = slices.Concat(r.injected, request.Faults)
	// A replay is a run of its own: it attaches to no namesake, and doesn't outlive its comparison.
	request.Ephemeral = true
	r.Request = request
	return nil
}

func (r *Rerun) injectOutsideCauses(job *spec.Job) {
	for _, cause := range r.incident.Report.Outside {
		switch {
		case !slices.ContainsFunc(job.Replicas(), func(replica spec.Replica) bool { return replica.String() == cause.Replica }):
			r.Notes = append(r.Notes, fmt.Sprintf("there is no %s in this run, so what happened to it is not injected", cause.Replica))
		case cause.Action == "delay":
			r.injected = append(r.injected, fmt.Sprintf("delay:%s,for=%s", cause.Replica, cause.After))
		default:
			if cause.After > longestWait {
				r.Notes = append(r.Notes, fmt.Sprintf("%s ran for %s on the cluster, and gets %s here", cause.Replica, cause.After, longestWait))
			}
			r.injected = append(r.injected, fmt.Sprintf("%s:%s,after=%s", cause.Action, cause.Replica, min(cause.After, longestWait)))
		}
	}
}

// Mask hides the credentials in a text.
func (r *Rerun) Mask(text string) string { return r.hide(text) }

// Masked gives a watch that hides credentials. Its Output and Event must be set.
func (r *Rerun) Masked(watch runner.Watch) runner.Watch {
	output, event := watch.Output, watch.Event
	watch.Output = func(o runner.Output) {
		o.Text = []byte(r.hide(string(o.Text)))
		output(o)
	}
	watch.Event = func(e store.Event) {
		e.Message = r.hide(e.Message)
		event(e)
	}
	return watch
}

// neverStarted gives the cluster's first failure, if that is an obstacle to starting.
func (r *Rerun) neverStarted() *Failure {
	if first := r.incident.Report.FirstFailure; first != nil && first.Class == report.NeverStarted {
		return first
	}
	return nil
}

// patience is how long a run is watched when the cluster's job had not ended.
func (r *Rerun) patience() time.Duration {
	first, last := r.incident.Report.Span()
	return min(max(2*min(last.Sub(first), time.Hour), 30*time.Second), 10*time.Minute)
}

// Limit cancels the run once it has shown what there is to compare, if the
// cluster's job never started or never ended. Such a job may run for ever here too.
func (r *Rerun) Limit(ctx context.Context, runs *runner.Runner, id string) {
	cluster, stuck := r.incident.Report, r.neverStarted()
	if cluster.Verdict != report.None && (stuck == nil || cluster.Verdict == report.Succeeded) {
		return
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for seen := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		object, err := runs.Get(id)
		if err != nil {
			continue
		}
		status := object.Status
		if status.ExitCode != nil {
			return
		}
		// The extra tick lets a failure that ends the job get its verdict.
		if seen || !status.StartTime.IsZero() && status.Elapsed > r.patience() {
			r.cutShort.Store(true)
			_ = runs.Cancel(id, runner.Cancellation{Why: "the replay has seen as much as the dump shows", Kill: true}) // tried again at the next tick
		}
		seen = status.FirstFailure != nil || stuck != nil && slices.ContainsFunc(status.Replicas, func(replica runner.Replica) bool {
			return replica.Name == stuck.Replica && len(replica.Attempts) > 0
		})
	}
}
