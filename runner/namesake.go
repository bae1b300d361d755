package runner

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/supervisor"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// namesake is the error of finding a live run with the job's name.
type namesake struct{ run stored }

func (n *namesake) Error() string { return "the job's name is taken by run " + n.run.Run.ID }

func (d *draft) checkNamesake(tx *store.Tx) error {
	runs, err := tx.LiveRuns()
	if err != nil {
		return err
	}
	slices.SortFunc(runs, byAge)
	for _, run := range runs {
		if supervisor.Elsewhere(run) {
			return fmt.Errorf("the state directory %s is in use by the machine %s (run %s), and a store belongs to one machine. Give this one its own, with --state-dir or TFRUN_STATE_DIR", d.dir, run.Host, run.ID)
		}
		if run.Name != d.input.Job.Name || run.Namespace != d.input.Job.Namespace || run.Finished || run.Verdict != nil && !d.request.Replace {
			continue
		}
		other, err := read(tx, run.ID)
		if err != nil {
			return err
		}
		// An ephemeral run is its own command's alone.
		if d.request.Replace || !d.request.Ephemeral && !other.setup.Options.Ephemeral {
			return &namesake{other}
		}
	}
	return nil
}

// attach takes a live namesake for this submission's run, if it is the same job.
func (d *draft) attach(n *namesake) (Submission, error) {
	id, live := n.run.Run.ID, n.run.setup
	differences := spec.Diff(cmp.Or(live.Submitted, live.Job), d.input.Job)
	digests := d.input.Digests(id)
	for _, object := range changedKeys(live.Digests, digests) {
		differences = append(differences, object+": its content differs")
	}
	for _, claim := range changedKeys(live.Local.Claims, d.setup.Local.Claims) {
		differences = append(differences, fmt.Sprintf("claim %s: %s -> %s", claim, cmp.Or(live.Local.Claims[claim], "none"), cmp.Or(d.setup.Local.Claims[claim], "none")))
	}
	if len(differences) > 0 {
		return Submission{}, badInput("%s/%s is live as run %s, and this job differs from it:\n  %s\nPass --replace to cancel that run and start this one, or --name to run both",
			live.Job.Namespace, live.Job.Name, id, strings.Join(differences, "\n  "))
	}
	if d.flagsDiffer(live) {
		d.note(spec.Note{Treatment: spec.Ignored, Warning: true, Message: "run " + id + " was started with other flags, and keeps them; pass --replace to use these"})
	}
	return Submission{ID: id, Attached: true}, nil
}

// flagsDiffer reports whether the request asks for something that only a new run could give.
func (d *draft) flagsDiffer(live *supervisor.Setup) bool {
	choices := func(s *supervisor.Setup) []any {
		return []any{s.Options, s.Priority, s.Preempt, s.UseBusyGPUs, s.NodeTimeout, s.NodeList, s.Local.Publish}
	}
	return !reflect.DeepEqual(choices(live), choices(d.setup)) || live.EngineKind() != d.query.Engine.Kind ||
		d.request.Network != "" && live.HostNetwork != (d.request.Network == networkHost) ||
		d.request.Detach && d.request.Artifacts != "" && live.Artifacts == ""
}

func changedKeys(a, b map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return a[key] == b[key] })
}
