package runner

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// Request is a job, and how to run it.
type Request struct {
	Files []spec.File
	// Engine is docker or process. Empty means Docker.
	Engine string
	// Pull is always, missing or never. Empty means each container's own policy.
	Pull string
}

// Progress hears of what happens before a run is recorded. Both must be set,
// and are called one at a time.
type Progress struct {
	Note func(spec.Note)
	Pull func(Pull)
}

// Submission is the run that a request led to.
type Submission struct {
	ID string
	// Attached says that the same job was live already, so nothing was created.
	Attached bool
}

// Submit checks a job, fetches its images, and queues it. If it fails, nothing is recorded.
func (r *Runner) Submit(ctx context.Context, request Request, progress Progress) (Submission, error) {
	d, err := newDraft(request, progress.Note)
	if err != nil {
		return Submission{}, err
	}
	// Checked now so that attaching needs no engine, and again as the run is recorded.
	check := func(tx *store.Tx) error { return d.checkNamesake(tx) }
	if err = r.home.Store.View(check); err == nil {
		if err = d.prepare(ctx, progress); err == nil {
			err = r.home.Submit(d.id, d.setup, d.secrets, nil, check)
		}
	}
	if same, ok := errors.AsType[alreadyLive](err); ok {
		return Submission{ID: string(same), Attached: true}, nil
	}
	return Submission{ID: d.id}, err
}

// alreadyLive is the id of a live run of the same job.
type alreadyLive string

func (id alreadyLive) Error() string { return "the job is live as run " + string(id) }

func (d *draft) checkNamesake(tx *store.Tx) error {
	job := d.setup.Job
	runs, err := tx.LiveRuns()
	if err != nil {
		return err
	}
	for _, run := range runs {
		if run.Name != job.Name || run.Namespace != job.Namespace || run.Verdict != nil {
			continue
		}
		other, err := read(tx, run.ID)
		if err != nil {
			return err
		}
		if reflect.DeepEqual(other.setup.Job.Manifest(), job.Manifest()) {
			return alreadyLive(run.ID)
		}
		return exitcode.Errorf(exitcode.BadInput, "%s/%s is live as run %s, with another spec. End it with `tfrun down %[3]s`, or rename this job", job.Namespace, job.Name, run.ID)
	}
	return nil
}

// newRunID starts with a digit, so that it is never a job's name. It is random,
// since stores that know nothing of each other may share an engine.
func newRunID() string { return randomText("123456789", 1) + randomText(alphabet, 9) }

// alphabet has no vowels, so that no id spells a word.
const alphabet = "bcdfghjkmnpqrstvwxz23456789"

func randomText(letters string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = letters[rand.IntN(len(letters))]
	}
	return string(text)
}
