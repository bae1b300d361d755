package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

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
		if run.Name != d.input.Job.Name || run.Namespace != d.input.Job.Namespace || run.Verdict != nil {
			continue
		}
		other, err := read(tx, run.ID)
		if err != nil {
			return err
		}
		return &namesake{other}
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
	if live.Options != d.setup.Options || live.Engine.Kind != d.setup.Engine.Kind || !slices.Equal(live.Local.Publish, d.setup.Local.Publish) {
		d.note(spec.Note{Treatment: spec.Ignored, Warning: true, Message: "run " + id + " was started with other flags, and keeps them; pass --replace to use these"})
	}
	return Submission{ID: id, Attached: true}, nil
}

func changedKeys(a, b map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return a[key] == b[key] })
}
