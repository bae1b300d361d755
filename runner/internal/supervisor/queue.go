package supervisor

import (
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// schedule tries to admit the run. Every waiting supervisor makes the same
// pass and commits only its own part. An unchanged wait takes no write lock.
func (s *supervisor) schedule() error {
	// A dead supervisor's run would otherwise hold its capacity for ever.
	if err := s.AdoptAll(); err != nil {
		return err
	}
	var step lifecycle.Step
	err := s.Store.View(func(tx *store.Tx) (err error) {
		step, _, err = s.decide(tx)
		return err
	})
	if err != nil || len(step.Events) == 0 {
		return err
	}
	err = s.Store.Update(func(tx *store.Tx) error {
		var holdings []store.Holding
		if step, holdings, err = s.decide(tx); err != nil {
			return err
		}
		if err := tx.SetHoldings(s.id, holdings); err != nil {
			return err
		}
		return tx.Save(&step.Record, step.Events)
	})
	if err == nil {
		s.record = step.Record
	}
	return err
}

func (s *supervisor) decide(tx *store.Tx) (lifecycle.Step, []store.Holding, error) {
	runs, err := tx.LiveRuns()
	if err != nil {
		return lifecycle.Step{}, nil, err
	}
	var queue []scheduler.Gang
	var held []scheduler.Holding
	ports := map[int]bool{}
	for _, run := range runs {
		holdings, err := tx.Holdings(run.ID)
		if err != nil {
			return lifecycle.Step{}, nil, err
		}
		for _, h := range holdings {
			held = append(held, scheduler.Holding{Gang: run.ID, Task: h.Replica, Node: h.Node, Machine: h.Machine, Resources: h.Resources, GPUs: h.GPUs})
			for _, port := range h.Ports {
				ports[port] = true
			}
		}
		if run.Phase == store.Queued {
			setup, err := s.setupOf(tx, run.ID)
			if err != nil {
				return lifecycle.Step{}, nil, err
			}
			gang := setup.Gang(run.ID)
			gang.Sequence = run.Sequence
			queue = append(queue, gang)
		}
	}

	decision, queued := scheduler.Schedule(held, queue)[s.id]
	if !queued {
		return lifecycle.Step{}, nil, exitcode.Errorf(exitcode.Fault, "%w: %s", store.ErrNotFound, s.id)
	}
	if decision.Placement == nil {
		return lifecycle.Wait(s.setup.Lifecycle(), s.record, store.Wait{Position: decision.Position, Message: decision.Message}, now()), nil, nil
	}
	holdings, err := s.setup.Holdings(decision.Placement, ports)
	if err != nil {
		return lifecycle.Step{}, nil, err
	}
	return lifecycle.Admit(s.setup.Lifecycle(), s.record, holdings, now()), holdings, nil
}

func (s *supervisor) setupOf(tx *store.Tx, id string) (*Setup, error) {
	if s.setups[id] == nil {
		var setup Setup
		if err := tx.Setup(id, &setup); err != nil {
			return nil, err
		}
		s.setups[id] = &setup
	}
	return s.setups[id], nil
}

// Holdings turns a placement into what the store keeps, with a port for each
// replica on the host's network.
func (s *Setup) Holdings(placement []scheduler.Holding, takenPorts map[int]bool) ([]store.Holding, error) {
	holdings := make([]store.Holding, len(placement))
	for i, h := range placement {
		holdings[i] = store.Holding{Replica: h.Task, Machine: h.Machine, Node: h.Node, Resources: h.Resources, GPUs: h.GPUs}
	}
	if !s.HostNetwork {
		return holdings, nil
	}
	ports, err := node.FreePorts(len(holdings), takenPorts)
	for i, port := range ports {
		holdings[i].Ports = []int{port}
	}
	return holdings, err
}
