package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/statedir"
	"github.com/tfrun/tfrun/store"
)

// Command is the hidden first argument that makes tfrun a supervisor.
const Command = "__supervise"

// lockFD is where a supervisor finds its run's lock, already held.
const lockFD = 3

// Home is a state directory with its store.
type Home struct {
	Dir   statedir.Dir
	Store *store.Store
}

// NewHome does no I/O.
func NewHome(dir string) Home {
	return Home{Dir: statedir.Dir(dir), Store: store.New(statedir.Dir(dir).Store())}
}

// Submit records a new run and starts its supervisor. The lock is taken first,
// so that nobody sees the run as an orphan. If check fails, in the same
// transaction, nothing is recorded. With attend, the supervisor can tell when this process ends.
func (h Home) Submit(id string, setup *Setup, secrets Secrets, notes []store.Event, attend bool, check func(*store.Tx) error) error {
	lock, err := h.Dir.Lock(id)
	if err != nil {
		return h.unwritable(err)
	}
	defer lock.Close()

	step := lifecycle.Submit(setup.Lifecycle(), id, now())
	step.Record.Run.Host, step.Record.Run.Boot = node.Hostname(), node.BootID()
	err = json.NewEncoder(lock).Encode(Label{ID: id, Name: setup.Job.Name, Namespace: setup.Job.Namespace, Machines: setup.Machines})
	if err == nil {
		err = writeSecrets(h.Dir, id, secrets)
	}
	if err == nil && attend {
		err = h.Dir.Attend(id)
	}
	if err = h.unwritable(err); err == nil {
		err = h.Store.Update(func(tx *store.Tx) error {
			if err := check(tx); err != nil {
				return err
			}
			return tx.Create(&step.Record, setup, slices.Concat(step.Events, notes))
		})
	}
	if err != nil {
		h.Dir.Retire(id)
		return err
	}
	return h.spawn(id, lock)
}

// Label is kept in a live run's lock file, so that its containers can be
// found when the store can't be read.
type Label struct {
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	Namespace string         `json:"namespace"`
	Machines  []node.Machine `json:"machines"`
}

// Labels lists those that can be read.
func (h Home) Labels() []Label {
	var labels []Label
	for _, id := range h.Dir.Locked() {
		var label Label
		if data, err := os.ReadFile(h.Dir.LockPath(id)); err == nil && json.Unmarshal(data, &label) == nil {
			labels = append(labels, label)
		}
	}
	return labels
}

// Elsewhere reports whether a run was submitted on another machine, which shares
// this state directory. A container has a host name of its own, but not a boot.
func Elsewhere(run store.Run) bool { return run.Boot != node.BootID() && run.Host != node.Hostname() }

// Adoption is what Adopt found.
type Adoption int

// The outcomes of Adopt.
const (
	Supervised Adoption = iota
	Adopted
	Retired
)

// Adopt starts a supervisor for a live run that has none, and tidies up after
// one that isn't live.
func (h Home) Adopt(id string) (Adoption, error) { return h.adopt(id, h.spawn) }

// Supervised reports whether a run has a supervisor. It starts none, but tidies up as Adopt does.
func (h Home) Supervised(id string) bool {
	outcome, err := h.adopt(id, func(string, *os.File) error { return nil })
	return outcome == Supervised && err == nil
}

func (h Home) adopt(id string, spawn func(id string, lock *os.File) error) (Adoption, error) {
	lock, err := h.Dir.Lock(id)
	if errors.Is(err, statedir.ErrHeld) {
		return Supervised, nil
	}
	if err != nil {
		return Supervised, h.unwritable(err)
	}
	defer lock.Close()

	var run store.Run
	var desire store.Desire
	err = h.Store.View(func(tx *store.Tx) (err error) {
		if run, err = tx.Run(id); err == nil {
			desire, err = tx.Desire(id)
		}
		return err
	})
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && !run.Live():
		h.Dir.Retire(id)
		return Retired, nil
	case err != nil:
		return Supervised, err
	case Elsewhere(run) && (desire.Cancel == nil || !desire.Cancel.Abandon):
		return Supervised, fmt.Errorf("run %s belongs to the machine %s, which shares the state directory %s. Use tfrun there, or give the run up with `tfrun down --force %[1]s`", id, run.Host, h.Dir)
	}
	return Adopted, spawn(id, lock)
}

// AdoptAll does Adopt for every run that may need it.
func (h Home) AdoptAll() error {
	ids := h.Dir.Locked()
	err := h.Store.View(func(tx *store.Tx) error {
		runs, err := tx.LiveRuns()
		for _, run := range runs {
			ids = append(ids, run.ID)
		}
		return err
	})
	if err != nil {
		return err
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		// One run's trouble must not stop a command about another. It is
		// reported to whoever waits for that run.
		_, _ = h.Adopt(id)
	}
	return nil
}

// spawn hands the lock to a new process, in a session of its own, out of reach
// of this terminal and its signals.
func (h Home) spawn(id string, lock *os.File) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(h.Dir.Run(id), 0o700); err != nil {
		return h.unwritable(err)
	}
	log, err := os.OpenFile(h.Dir.SupervisorLog(id), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return h.unwritable(err)
	}
	defer log.Close()

	cmd := exec.Command(self, Command, string(h.Dir), id)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", log, log
	cmd.ExtraFiles = []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("can't start the supervisor of run %s: %w", id, err)
	}
	go cmd.Wait() //nolint:errcheck // only reaps it; the lock tells whether it lives
	return nil
}

func (h Home) unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("can't write in the state directory %s: %w. Make it writable and free some space, or use another --state-dir", h.Dir, err)
}
