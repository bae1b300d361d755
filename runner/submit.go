package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// Progress hears of what happens before a run is recorded. Both must be set,
// and are called one at a time.
type Progress struct {
	Note     func(spec.Note)
	Transfer func(Transfer)
}

// Submission is the run that a request led to.
type Submission struct {
	ID string
	// Attached says that the same job was live already, so nothing was created.
	Attached bool
}

const onNFS = "the state directory is on NFS, where its locks can fail and corrupt the store; give a local one with --state-dir"

// Submit checks a job, fetches its images, and queues it. If it fails, nothing is recorded.
func (r *Runner) Submit(ctx context.Context, request Request, progress Progress) (Submission, error) {
	d, err := r.newDraft(request, progress.Note)
	if err != nil {
		return Submission{}, err
	}
	if err := d.missing(); err != nil {
		return Submission{}, err
	}
	if disk, _ := d.dir.Disk(); disk.NFS {
		d.note(spec.Note{Warning: true, Message: onNFS})
	}
	// Checked now so that attaching needs no engine, and again as the run is recorded.
	err = r.home.Store.View(d.checkNamesake)
	if _, live := errors.AsType[*namesake](err); err == nil || live && request.Replace {
		err = d.prepare(ctx, progress)
	}
	if err == nil {
		err = r.record(ctx, d)
	}
	submission := Submission{ID: d.id}
	if same, live := errors.AsType[*namesake](err); live {
		if submission, err = d.attach(same); err == nil {
			err = d.beginArtifacts()
		}
	}
	if err == nil && request.Artifacts != "" {
		_ = r.WriteStatus(submission.ID, request.Artifacts) // it is written again at the end, and reported then
	}
	return submission, err
}

// beginArtifacts writes job.yaml, which also shows in good time that the directory can be written.
func (d *draft) beginArtifacts() (err error) {
	if d.request.Artifacts == "" {
		return nil
	}
	if d.setup.Artifacts, err = filepath.Abs(string(d.request.Artifacts)); err != nil {
		return err
	}
	manifest, err := d.input.Manifest(d.setup.Job)
	if err != nil {
		return err
	}
	err = d.request.Artifacts.write("job.yaml", func(w io.Writer) error {
		_, err := w.Write(manifest)
		return err
	})
	if err != nil {
		return badInput("%w; give a directory that can be written", err)
	}
	return nil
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
	fleet, err := node.Survey(ctx, d.query)
	if err != nil {
		return err
	}
	defer fleet.Close()
	if err := d.useFleet(fleet); err != nil {
		return err
	}
	decision := d.place()
	if decision.Impossible && len(fleet.Down) > 0 {
		return fmt.Errorf("%s doesn't fit without the nodes that are down:\n%w", d.setup.Job.Name, fleet.WhyDown())
	}
	if decision.Impossible {
		return exitcode.Errorf(exitcode.NeverFits, "%s", d.neverFits(decision))
	}

	if d.setup.Local.Isolated {
		err = d.pinImages(ctx, fleet.Conns, progress)
	} else {
		d.secrets.Environ = os.Environ()
	}
	for _, conn := range fleet.Conns {
		if err == nil && conn.ID == "" && d.request.Ephemeral {
			d.setup.Owner.Runner, err = conn.Engine.OwnContainer(ctx)
		}
	}
	if err == nil {
		_, err = d.rehearse(decision)
	}
	if err == nil {
		err = fleet.Each(func(_ int, conn *node.Conn) error { return d.makeHostPaths(ctx, conn) })
	}
	return err
}

// record replaces a live namesake, if that was asked for, only now that nothing else can refuse the job.
func (r *Runner) record(ctx context.Context, d *draft) error {
	if err := d.beginArtifacts(); err != nil {
		return err
	}
	for {
		err := r.home.Store.View(d.checkNamesake)
		if err == nil {
			err = d.checkPorts(nil)
		}
		if err == nil {
			err = r.home.Submit(d.id, d.setup, d.secrets, d.noteEvents(), !d.request.Detach, d.checkNamesake)
		}
		old, live := errors.AsType[*namesake](err)
		if !live || !d.request.Replace {
			return err
		}
		if err := d.checkPorts(old.run.setup.Local.Publish); err != nil {
			return err
		}
		d.note(spec.Note{Treatment: spec.Changed, Message: "--replace: cancelling run " + old.run.Run.ID})
		if err := r.Cancel(old.run.Run.ID, Cancellation{Why: "run " + d.id + " replaced it"}); err != nil {
			return err
		}
		if err := r.Follow(ctx, old.run.Run.ID, Watch{UntilEnd: true}); err != nil {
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
