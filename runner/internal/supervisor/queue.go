package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// clashPause bounds the random pause by which two stores get out of step.
const clashPause = 150 * time.Millisecond

// schedule tries to admit the run, and reports whether there is more to do at
// once. Every waiting supervisor makes the same pass, and commits only its own part.
func (s *supervisor) schedule(ctx context.Context) (again bool, err error) {
	// A dead supervisor's run would otherwise hold its capacity for ever.
	if time.Since(s.adoptedAt) > tick {
		if s.adoptedAt, err = time.Now(), s.AdoptAll(); err != nil {
			return false, err
		}
	}
	outside := s.lookOutside(ctx, false)
	var decision scheduler.Decision
	var ledger *Ledger
	err = s.Store.View(func(tx *store.Tx) error {
		decision, ledger, err = s.decide(tx, outside)
		return err
	})
	switch {
	case err != nil, decision.Position == 0: // it is being cancelled or suspended
		return false, err
	case s.forgetPrograms(ledger):
		return true, nil
	case decision.Placement != nil:
		return true, s.admit(ctx, decision.Placement, ledger)
	case len(decision.Preempt) > 0:
		return true, s.preempt(outside)
	}

	wait := store.Wait{Position: decision.Position, Message: decision.Message, Preempting: ledger.preempting[holder(s.record.Run)]}
	for _, m := range s.machines {
		if !m.answers() {
			wait.Message += fmt.Sprintf("\n%s does not answer.", m)
			if decision.Impossible {
				s.checkLost(m)
			}
		}
	}
	return s.commit(lifecycle.Wait(s.setup.Lifecycle(), s.record, wait, now()))
}

// decide leaves out of this run's nodes those that don't answer.
func (s *supervisor) decide(tx *store.Tx, outside []Outside) (scheduler.Decision, *Ledger, error) {
	ledger, err := s.gangs.Ledger(tx, outside)
	if err != nil {
		return scheduler.Decision{}, nil, err
	}
	for i, gang := range ledger.queue {
		if gang.ID == s.id {
			ledger.queue[i].Nodes = slices.DeleteFunc(slices.Clone(gang.Nodes), func(n scheduler.Node) bool { return !s.machine(n.Machine).answers() })
		}
	}
	return scheduler.Schedule(ledger.Holdings, ledger.queue)[s.id], ledger, nil
}

// admit claims a placement in its engines, and takes it if it still stands
// beside all that has been claimed meanwhile.
func (s *supervisor) admit(ctx context.Context, placement []scheduler.Holding, ledger *Ledger) error {
	holdings, err := s.reserve(ctx, placement, ledger)
	if err == nil {
		err = s.putClaims(ctx, holdings)
	}
	if err != nil {
		s.engineFailed("can't claim capacity", err)
		return s.withdraw(ctx)
	}

	outside := s.lookOutside(ctx, true)
	step := lifecycle.Admit(s.setup.Lifecycle(), s.record, holdings, now())
	err = s.update(func(tx *store.Tx) error {
		decision, ledger, err := s.decide(tx, outside)
		if err != nil {
			return err
		}
		if !reflect.DeepEqual(decision.Placement, placement) || portsTaken(holdings, ledger) {
			return errClash
		}
		return errors.Join(tx.SetHoldings(s.id, holdings), tx.Save(&step.Record, step.Events))
	})
	if err == nil {
		s.record = step.Record
		s.inbox.update(func(seen *lifecycle.Observed) { seen.Released, seen.Displaced = map[string]bool{}, "" })
		return nil
	}
	if errors.Is(err, errClash) {
		err = nil
	}
	return errors.Join(err, s.withdraw(ctx))
}

var errClash = errors.New("the placement was taken")

func (s *supervisor) withdraw(ctx context.Context) error {
	err := s.dropClaims(ctx)
	time.Sleep(rand.N(clashPause))
	return err
}

// reserve turns a placement into what the store keeps, with a port for each
// replica on the host's network.
func (s *supervisor) reserve(ctx context.Context, placement []scheduler.Holding, ledger *Ledger) ([]store.Holding, error) {
	holdings := make([]store.Holding, len(placement))
	needPorts := map[string][]*store.Holding{}
	hostNetwork := s.setup.UsesHostNetwork(placement)
	for i, h := range placement {
		holdings[i] = store.Holding{Replica: h.Task, Machine: h.Machine, Node: h.Node, Resources: h.Resources, GPUs: h.GPUs}
		if hostNetwork {
			needPorts[h.Machine] = append(needPorts[h.Machine], &holdings[i])
		}
	}
	for id, replicas := range needPorts {
		ports, err := s.machine(id).FreePorts(ctx, len(replicas), ledger.ports[id])
		if err != nil {
			return nil, err
		}
		for i, h := range replicas {
			h.Ports = ports[i : i+1]
		}
	}
	return holdings, nil
}

func portsTaken(holdings []store.Holding, ledger *Ledger) bool {
	return slices.ContainsFunc(holdings, func(h store.Holding) bool {
		return slices.ContainsFunc(h.Ports, func(port int) bool { return ledger.ports[h.Machine][port] })
	})
}

// preempt asks the runs that are in the way to leave, deciding again under the write lock.
func (s *supervisor) preempt(outside []Outside) error {
	record := s.record
	err := s.update(func(tx *store.Tx) error {
		decision, _, err := s.decide(tx, outside)
		if err != nil {
			return err
		}
		var events []store.Event
		for _, id := range decision.Preempt {
			victim, err1 := tx.Run(id)
			desire, err2 := tx.Desire(id)
			desire.Preempt = &store.Preempt{By: holder(record.Run), Admission: victim.AdmittedAt}
			if err := errors.Join(err1, err2, tx.SetDesire(id, desire)); err != nil {
				return err
			}
			events = append(events, store.Event{Time: now(), Reason: "Preempting", Message: "sending " + holder(victim) + " back to the queue"})
		}
		record.Run.Wait = nil // so that it can't time out before the next pass sees them leave
		return tx.Save(&record, events)
	})
	if err == nil {
		s.record = record
	}
	return err
}
