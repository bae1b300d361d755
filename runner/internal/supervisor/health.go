package supervisor

import (
	"context"
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/health"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/store"
)

// monitorHealth runs the hooks and probes of each container for as long as it is meant to run.
func (s *supervisor) monitorHealth(ctx context.Context) {
	for id, a := range s.attempts {
		name := id.Name()
		s.keepRunning(ctx, "health of "+name, a.State == store.AttemptRunning && a.Stop == nil, func(ctx context.Context) {
			go s.target(id).Monitor(ctx, a.StartedAt, a.Hooked, func(h lifecycle.Health) {
				s.inbox.update(func(seen *lifecycle.Observed) { seen.Health[name] = h })
			})
		})
	}
}

// stop sends the stop signal, after the preStop hook if there is one.
func (s *supervisor) stop(ctx context.Context, action lifecycle.Action) error {
	target, eng := s.target(action.ID), s.machine(action.Machine).Engine
	if target.Slot.PreStop() == nil {
		return eng.Stop(ctx, action.Name)
	}
	go func() {
		hookCtx, cancel := context.WithDeadline(ctx, action.HookUntil)
		defer cancel()
		target.PreStop(hookCtx)
		s.inbox.update(func(seen *lifecycle.Observed) { seen.Health[action.Name] = lifecycle.Health{PreStopEnded: now()} })
		_ = eng.Stop(ctx, action.Name) // the kill follows in any case
	}()
	return nil
}

func (s *supervisor) target(id engine.ID) health.Target {
	slots := pod.Slots(s.setup.Job, s.setup.Job.Role(id.Role), s.setup.Local.Isolated)
	return health.Target{
		Engine: s.machineOf(id).Engine,
		Name:   id.Name(),
		Slot:   slots[slices.IndexFunc(slots, func(slot pod.Slot) bool { return slot.Name == id.Container })],
		Ports:  s.reservedPorts(id),
		Warn:   func(reason, message string) { s.warn(id, reason, s.brief(message)) },
	}
}
