// Package supervisor sees one run from the queue to its verdict, in a detached
// process of its own.
//
// It keeps nothing in memory that matters: a new supervisor carries on from the
// store and the engine, through the same loop.
package supervisor

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/store"
)

const (
	// tick is the longest time between two passes, as hints can get lost.
	tick = time.Second
	// glance is how often the store's file is checked for a change.
	glance = 25 * time.Millisecond
)

type supervisor struct {
	Home
	id       string
	setup    *Setup
	secrets  Secrets
	redactor *strings.Replacer
	engine   engine.Engine
	record   store.Record
	desire   store.Desire
	inbox    *inbox

	// setups are those of the other queued runs.
	setups map[string]*Setup
	// followed and monitored are by container name.
	followed  map[string]bool
	monitored map[string]context.CancelFunc
	// forwarded is by container name and local port.
	forwarded map[string]net.Listener
	// tried has the time of each recent action, so that none is repeated in a spin.
	tried map[actionKey]time.Time
	trouble
}

// Main is the whole of a supervisor process. Its arguments are the state
// directory and the run's id.
func Main(args []string) int {
	if len(args) != 2 {
		log.Print("a supervisor is started by tfrun itself")
		return exitcode.BadInput
	}
	sealDescriptors(lockFD)
	s := &supervisor{
		Home: NewHome(args[0]), id: args[1], inbox: newInbox(),
		setups: map[string]*Setup{}, followed: map[string]bool{}, forwarded: map[string]net.Listener{},
		monitored: map[string]context.CancelFunc{}, tried: map[actionKey]time.Time{},
	}
	if err := s.run(context.Background()); err != nil {
		log.Print(err)
		return exitcode.Fault
	}
	return exitcode.Succeeded
}

func (s *supervisor) run(ctx context.Context) error {
	if err := s.load(); err != nil {
		return err
	}
	defer s.engine.Close()
	go s.engine.Watch(ctx, s.id, s.inbox.wake)

	for s.record.Run.Live() {
		err := s.pass(ctx)
		switch {
		case errors.Is(err, store.ErrNotFound):
			// The state directory was deleted. Nobody else knows of these containers.
			return errors.Join(err, s.engine.RemoveRun(ctx, s.id))
		case errors.Is(err, store.ErrUnusable):
			return err
		case err != nil:
			// A full disk or a locked store may pass, and is no reason to stop training.
			s.logOnce(err)
			time.Sleep(tick)
		}
		if s.record.Run.Finished && s.gaveUp() {
			break
		}
	}
	return nil
}

func (s *supervisor) load() error {
	err := s.Store.View(func(tx *store.Tx) (err error) {
		s.record, err = tx.Record(s.id)
		return errors.Join(err, tx.Setup(s.id, &s.setup))
	})
	if err != nil {
		return err
	}
	if s.secrets, err = readSecrets(s.Dir, s.id); err != nil {
		s.inbox.fail("SecretsLost", "the run's secrets can't be read: "+err.Error())
	}
	s.redactor = s.secrets.redactor()
	s.checkBoot()
	s.engine, err = s.setup.Engine.Open(s.Dir.Engine(s.id), s.secrets.Environ)
	return err
}

// pass observes, decides, stores the decision, and only then acts on it.
func (s *supervisor) pass(ctx context.Context) error {
	stamp := s.Dir.Stamp()
	seen, err := s.observe(ctx)
	if err != nil {
		return err
	}
	s.redact(&seen)
	step := lifecycle.Next(s.setup.Lifecycle(), s.record, seen, now())
	changed, err := s.commit(step)
	if err != nil {
		return err
	}
	if seen.Snapshot != nil {
		s.followLogs(ctx, seen.Snapshot)
		s.monitorHealth(ctx)
		s.forwardPorts(ctx)
	}

	acted := s.act(ctx, step.Actions)
	if s.record.Run.Phase == store.Queued {
		if err := s.schedule(); err != nil {
			return err
		}
		acted = s.record.Run.Admitted
	}
	if !acted && !changed {
		s.sleep(stamp, step.Wake)
	}
	return nil
}

func (s *supervisor) observe(ctx context.Context) (lifecycle.Observed, error) {
	if err := s.readDesire(); err != nil {
		return lifecycle.Observed{}, err
	}
	if !s.record.Run.Admitted {
		return s.inbox.read(s.desire), nil
	}
	if err := s.prepare(ctx); err != nil {
		return lifecycle.Observed{}, err
	}
	// The inbox is read first, so that it tells of nothing newer than the snapshot.
	seen := s.inbox.read(s.desire)
	snapshot, err := s.engine.List(ctx, s.id)
	s.noteAnswer(err)
	if err == nil && s.prepared() {
		seen.Snapshot = &snapshot
	}
	seen.GaveUp = s.gaveUp()
	return seen, nil
}

func (s *supervisor) readDesire() error {
	return s.Store.View(func(tx *store.Tx) (err error) {
		if _, err := tx.Run(s.id); err != nil {
			return err
		}
		s.desire, err = tx.Desire(s.id)
		return err
	})
}

// prepare makes the network of an admitted run.
func (s *supervisor) prepare(ctx context.Context) error {
	if s.prepared() {
		return nil
	}
	subnet, err := s.engine.CreateNetwork(ctx, s.id, len(s.record.Replicas))
	if err != nil {
		s.engineFailed("can't create the run's network", err)
		return nil
	}
	next := s.record
	next.Run.Subnet = subnet
	_, err = s.commit(lifecycle.Step{Record: next})
	return err
}

func (s *supervisor) prepared() bool {
	return s.setup.HostNetwork || s.record.Run.Subnet.IsValid() || s.record.Run.Verdict != nil || s.desire.Cancel != nil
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
	err = s.Store.Update(func(tx *store.Tx) error {
		if _, err := tx.Run(s.id); err != nil {
			return err
		}
		return tx.Save(&step.Record, step.Events)
	})
	if err != nil {
		return false, err
	}
	s.inbox.dropEvents(len(waiting))
	if s.record = step.Record; s.record.Run.Verdict != nil {
		_ = os.Remove(s.Dir.Secrets(s.id)) // tried again when the run is retired
	}
	return true, nil
}

// sleep waits for news: from the engine, a goroutine or the store, or until it is time.
func (s *supervisor) sleep(stamp int64, wake time.Time) {
	wait := tick
	if !wake.IsZero() {
		wait = min(wait, time.Until(wake))
	}
	timeout, glances := time.After(wait), time.NewTicker(glance)
	defer glances.Stop()
	for {
		select {
		case <-timeout:
			return
		case <-s.inbox.woken:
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
