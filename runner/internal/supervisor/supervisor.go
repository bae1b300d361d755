// Package supervisor sees one run from the queue to its verdict, in a detached
// process of its own.
//
// It keeps nothing in memory that matters: a new supervisor carries on from the
// store and the engines, through the same loop.
package supervisor

import (
	"context"
	"errors"
	"log"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tfrun/tfrun/runner/internal/inherited"
	"github.com/tfrun/tfrun/runner/internal/killpoint"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/store"
)

const (
	// tick is the longest time between two passes, as hints can get lost.
	tick = time.Second
	// A running job that has had no news for calmAfter ticks gets the longer calmTick.
	calmAfter, calmTick = 2, 3 * time.Second
	// mostFailures is how many passes may fail before a cancel goes ahead unrecorded.
	mostFailures = 3
	// A glance checks the store's file for a change. They are most of what an idle
	// supervisor costs, so they are frequent only while the run waits for capacity.
	queuedGlance, admittedGlance = 25 * time.Millisecond, 125 * time.Millisecond
)

type supervisor struct {
	Home
	id       string
	setup    *Setup
	secrets  Secrets
	redactor *strings.Replacer
	conns    node.Conns
	machines []*machine // one for each of conns
	record   store.Record
	desire   store.Desire
	inbox    *inbox
	// deserted is set once the command that started an ephemeral run has ended.
	deserted atomic.Bool

	gangs     Gangs
	adoptedAt time.Time
	// pathsCheckedFor is the admission for which the machines have tried each other.
	pathsCheckedFor time.Time
	silence         silence
	// quietTicks counts the waits in a row that brought no news, and nothing to do.
	quietTicks int
	// followed has the containers whose logs are being stored.
	followed map[string]bool
	// tasks are the goroutines that last as long as some container runs.
	tasks map[string]context.CancelFunc
	// tried has the time of each recent action, so that none is repeated in a spin.
	tried map[actionKey]time.Time
}

// Run is the whole of a supervisor process, which was given the run's lock.
func (h Home) Run(ctx context.Context, id string) error {
	inherited.Seal(lockFD)
	s := &supervisor{
		Home: h, id: id, inbox: newInbox(), gangs: Gangs{}, tried: map[actionKey]time.Time{},
		followed: map[string]bool{}, tasks: map[string]context.CancelFunc{},
	}
	if err := s.load(ctx); err != nil {
		return err
	}
	defer s.conns.Close()

	var lastError string
	var failures int // of passes, in a row
	for s.record.Run.Live() {
		switch err := s.pass(ctx); {
		case errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrUnusable) && s.setup.Options.Ephemeral:
			// With its store gone, nobody else would ever remove these containers.
			return errors.Join(err, s.tryEachMachine(func(m *machine) error { return m.Engine.RemoveRun(ctx, s.id) }))
		case errors.Is(err, store.ErrUnusable):
			return err // a store that is restored, or a newer tfrun, can still adopt the run
		case err != nil:
			// A full disk or a locked store may pass, and is no reason to stop training.
			if err.Error() != lastError {
				log.Print(err)
			}
			lastError = err.Error()
			// But a cancel must free the GPUs even so. It is recorded once that can be done.
			if failures++; s.desire.Cancel != nil && failures >= mostFailures {
				_ = s.tryEachMachine(func(m *machine) error { return m.Engine.RemoveRun(ctx, s.id) })
			}
			time.Sleep(tick)
		default:
			failures = 0
		}
		// What is left on a lost machine is for a later command's supervisor.
		if givenUp := s.givenUp(); s.record.Run.Finished && !slices.ContainsFunc(s.machines, func(m *machine) bool { return s.holds(m) && !givenUp[m.ID] }) {
			break
		}
	}
	return nil
}

func (s *supervisor) load(ctx context.Context) error {
	var holdings []store.Holding
	err := s.Store.View(func(tx *store.Tx) (err error) {
		if s.record, err = tx.Record(s.id); err == nil {
			holdings, err = tx.Holdings(s.id)
		}
		return errors.Join(err, tx.Setup(s.id, &s.setup))
	})
	if err != nil {
		return err
	}
	if s.secrets, err = readSecrets(s.Dir, s.id); err != nil && s.record.Run.Verdict == nil {
		s.inbox.fail("SecretsLost", "the run's secrets can't be read: "+err.Error())
	}
	s.inbox.seen.Injections = make([]lifecycle.Injection, len(s.setup.Options.Faults))
	s.redactor = s.secrets.redactor()
	if boot := node.BootID(); boot != "" && boot != s.record.Run.Boot {
		s.inbox.fail("NodeLost", "the machine was restarted before the job ended. The training itself did not fail: run it again")
	}
	if s.setup.Options.Ephemeral {
		s.watchSubmitter()
	}

	s.conns, err = node.Connect(s.setup.Machines, s.Dir.Engine(s.id), s.secrets.Environ)
	for _, conn := range s.conns {
		s.machines = append(s.machines, &machine{Conn: conn, mayHaveClaim: true})
		go conn.Engine.Watch(ctx, s.id, s.inbox.wake)
	}
	s.setClaims(holdings)
	return err
}

// pass observes, decides, stores the decision, and only then acts on it.
func (s *supervisor) pass(ctx context.Context) error {
	stamp := s.Dir.Stamp()
	seen, err := s.observe(ctx)
	if err != nil {
		return err
	}
	step := lifecycle.Next(s.setup.Lifecycle(), s.record, seen, now())
	again, err := s.commit(step)
	// Output is stored even while the store can't be written.
	s.followLogs(ctx, seen.Snapshots)
	if err != nil {
		return err
	}
	s.monitorHealth(ctx)
	s.forwardPorts(ctx)
	s.watchPatterns(ctx)
	s.explainSilence(ctx)
	again = s.act(ctx, step.Actions) || again

	if again || len(step.Actions) > 0 || s.record.Run.Phase != store.Running || slices.ContainsFunc(s.machines, func(m *machine) bool { return !m.answers() }) {
		s.quietTicks = 0
	}
	wait := tick
	if s.quietTicks >= calmAfter {
		wait = calmTick
	}
	if s.record.Run.Phase == store.Queued && !again {
		wait = claimsLifetime
		if again, err = s.schedule(ctx); err != nil {
			return err
		}
	}
	if !step.Wake.IsZero() {
		wait = min(wait, time.Until(step.Wake))
	}
	if !again && !s.record.Run.Finished {
		s.sleep(stamp, wait)
	}
	return nil
}

// keepRunning calls start when a task becomes wanted, and ends its context when it no longer is.
func (s *supervisor) keepRunning(ctx context.Context, task string, wanted bool, start func(context.Context)) {
	switch cancel, started := s.tasks[task]; {
	case wanted && !started:
		ctx, s.tasks[task] = context.WithCancel(ctx)
		start(ctx)
	case started && !wanted:
		cancel()
		delete(s.tasks, task)
	}
}

// commit stores a step, with the events that wait in the inbox, if there is anything new.
func (s *supervisor) commit(step lifecycle.Step) (changed bool, err error) {
	waiting := s.inbox.pendingEvents()
	for i := range waiting {
		waiting[i].Message = s.redactor.Replace(waiting[i].Message)
	}
	step.Events = append(waiting, step.Events...)
	if len(step.Events) == 0 && reflect.DeepEqual(step.Record, s.record) {
		return false, nil
	}
	if err = s.update(func(tx *store.Tx) error { return tx.Save(&step.Record, step.Events) }); err != nil {
		return false, err
	}
	s.inbox.dropEvents(len(waiting))
	if s.record = step.Record; s.record.Run.Verdict != nil {
		_ = os.Remove(s.Dir.Secrets(s.id)) // tried again when the run is retired
	}
	return true, nil
}

// update writes to the store, unless the run is no longer in it.
func (s *supervisor) update(write func(*store.Tx) error) error {
	defer killpoint.Around("store")()
	if _, err := os.Stat(s.Dir.Store()); errors.Is(err, os.ErrNotExist) {
		return store.ErrNotFound
	}
	return s.Store.Update(func(tx *store.Tx) error {
		if _, err := tx.Run(s.id); err != nil {
			return err
		}
		return write(tx)
	})
}

// sleep waits for news, from an engine, a goroutine or the store, but no longer than wait.
func (s *supervisor) sleep(stamp int64, wait time.Duration) {
	glance := queuedGlance
	if s.record.Run.Admitted {
		glance = admittedGlance
	}
	timeout, glances := time.After(wait), time.NewTicker(glance)
	defer glances.Stop()
	for {
		select {
		case <-timeout:
			s.quietTicks++
			return
		case <-s.inbox.woken:
			s.quietTicks = 0
			return
		case <-glances.C:
			if latest := s.Dir.Stamp(); latest != stamp {
				// Most writes are other runs', which matter only in the queue.
				before := s.desire
				if !s.record.Run.Admitted || s.readDesire() != nil || !reflect.DeepEqual(before, s.desire) {
					return
				}
				stamp = latest
			}
		}
	}
}

func now() time.Time { return time.Now().UTC() }
