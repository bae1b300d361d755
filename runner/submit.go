package runner

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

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
	d, err := r.newDraft(request, progress.Note)
	if err != nil {
		return Submission{}, err
	}
	if err := d.missing(); err != nil {
		return Submission{}, err
	}
	// Checked now so that attaching needs no engine, and again as the run is recorded.
	if !request.Replace {
		err = r.home.Store.View(d.checkNamesake)
	}
	if err == nil {
		err = d.prepare(ctx, progress)
	}
	if err == nil {
		err = r.record(ctx, d)
	}
	if same, ok := errors.AsType[*namesake](err); ok {
		return d.attach(same)
	}
	return Submission{ID: d.id}, err
}

func (d *draft) missing() error {
	var problems *multierror.Error
	for _, problem := range d.input.Missing {
		problems = multierror.Append(problems, problem)
	}
	if problems == nil {
		return nil
	}
	return badInput("%w", problems)
}

// prepare asks the engine for what the run needs. It takes no capacity.
func (d *draft) prepare(ctx context.Context, progress Progress) error {
	eng, err := d.setup.Engine.Open("", nil)
	if err != nil {
		return err
	}
	defer eng.Close()
	info, err := eng.Info(ctx)
	if err != nil {
		return exitcode.Errorf(exitcode.Fault, "%w\nWith no container engine, `--engine process` runs the job's commands directly on this machine", err)
	}
	if err := d.useEngine(info); err != nil {
		return err
	}
	if err := d.findNodes(ctx, info, false); err != nil {
		return err
	}
	decision := d.place()
	if decision.Impossible {
		return exitcode.Errorf(exitcode.NeverFits, "%s", d.neverFits(decision))
	}

	if info.Isolated {
		err = d.pinImages(ctx, eng, progress)
	} else {
		d.secrets.Environ = os.Environ()
	}
	if err == nil {
		_, err = d.rehearse(decision)
	}
	return err
}

// record replaces a live namesake, if that was asked for, only now that nothing else can refuse the job.
func (r *Runner) record(ctx context.Context, d *draft) error {
	for {
		err := r.home.Store.View(d.checkNamesake)
		if err == nil {
			err = errors.Join(d.checkPorts(), d.makeHostPaths())
		}
		if err == nil {
			err = r.home.Submit(d.id, d.setup, d.secrets, d.noteEvents(), d.checkNamesake)
		}
		old, live := errors.AsType[*namesake](err)
		if !live || !d.request.Replace {
			return err
		}
		d.note(spec.Note{Treatment: spec.Changed, Message: "--replace: cancelling run " + old.run.Run.ID})
		if err := r.down(ctx, old.run.Run.ID, Cancellation{Why: "run " + d.id + " replaced it"}); err != nil {
			return err
		}
	}
}

// noteEvents keeps the notes with the run, for whoever looks at it later.
func (d *draft) noteEvents() []store.Event {
	const most = 100
	var events []store.Event
	for _, n := range d.notes[:min(len(d.notes), most)] {
		message := n.Message
		if n.Field != "" {
			message = n.Field + ": " + message
		}
		events = append(events, store.Event{Time: time.Now().UTC(), Reason: "Note", Message: message, Warning: n.Warning})
	}
	return events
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
