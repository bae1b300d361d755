package supervisor

import (
	"context"
	"errors"
	"os"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// release removes what the run has on one machine.
func (s *supervisor) release(ctx context.Context, m *machine) (err error) {
	keep := s.setup.Options.Keep && s.record.Run.Verdict != nil
	if keep {
		err = s.keepContainers(ctx, m)
	} else {
		err = m.Engine.RemoveRun(ctx, s.id)
	}
	if errors.Is(err, engine.ErrLeftover) {
		s.inbox.addEvent(store.Event{Reason: "NetworkLeft", Message: err.Error(), Warning: true})
	} else if err != nil {
		return err
	}
	if !keep && m.ID == "" {
		_ = os.RemoveAll(s.Dir.Engine(s.id)) // `tfrun rm` reports what stays
	}
	m.mayHaveClaim = false
	s.inbox.update(func(seen *lifecycle.Observed) { seen.Released[m.ID] = true })
	return nil
}

// keepContainers removes all but the stopped containers and their volumes.
func (s *supervisor) keepContainers(ctx context.Context, m *machine) error {
	if err := m.Engine.DropClaim(ctx, s.id); err != nil {
		return err
	}
	if s.setup.Local.Isolated {
		return m.Engine.RemoveNetwork(ctx, s.id)
	}
	// With no holder to end them, memory volumes would leave Secrets on the disk.
	var err error
	for _, r := range s.record.Replicas {
		_, memory := pod.VolumeNames(s.setup.Job, spec.Replica{Role: r.Role, Index: r.Index}, r.Scratch)
		err = errors.Join(err, s.removeVolumes(ctx, m, memory))
	}
	return err
}

func (s *supervisor) removeVolumes(ctx context.Context, m *machine, names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, m.Engine.RemoveVolume(ctx, s.id, name))
	}
	return err
}
