package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/killpoint"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
)

const (
	// parallelism is bounded because Docker loses track of networks under a flood.
	parallelism = 16
	// slice is how long a pass goes on beginning actions. The rest are asked for
	// again by the next, so a large gang's start doesn't hold up a cancel.
	slice = time.Second
)

type actionKey struct {
	verb          lifecycle.Verb
	machine, name string
}

func keyOf(action lifecycle.Action) actionKey {
	return actionKey{action.Verb, action.Machine, action.Name}
}

// once is true of what isn't repeated after it has worked. To many programs, a second stop signal means "abort".
func once(verb lifecycle.Verb) bool { return verb == lifecycle.Stop || verb == lifecycle.Inject }

// act carries out actions, and reports whether it began any.
func (s *supervisor) act(ctx context.Context, actions []lifecycle.Action) bool {
	maps.DeleteFunc(s.tried, func(key actionKey, at time.Time) bool { return !once(key.verb) && time.Since(at) >= tick/2 })
	actions = slices.DeleteFunc(actions, func(action lifecycle.Action) bool {
		_, tried := s.tried[keyOf(action)]
		return tried && action.Verb != lifecycle.RemoveVolumes
	})
	if len(actions) == 0 {
		return false
	}
	b := &batch{supervisor: s, pods: s.setup.Pods(s.record, s.secrets), began: time.Now()}
	s.eachMachine(func(m *machine) {
		if own := slices.DeleteFunc(slices.Clone(actions), func(a lifecycle.Action) bool { return a.Machine != m.ID }); len(own) > 0 {
			s.noteCleanUp(m, b.run(ctx, m, own))
		}
	})
	return true
}

// batch is the actions of one pass.
type batch struct {
	*supervisor
	pods  *pod.Gang
	began time.Time
	mu    sync.Mutex // guards tried
}

// run carries out one machine's actions, those of one replica in order.
func (b *batch) run(ctx context.Context, m *machine, actions []lifecycle.Action) error {
	var order []spec.Replica
	queues := map[spec.Replica][]lifecycle.Action{}
	for _, action := range actions {
		r := spec.Replica{Role: action.ID.Role, Index: action.ID.Index}
		if queues[r] == nil {
			order = append(order, r)
		}
		queues[r] = append(queues[r], action)
	}

	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, r := range order {
		if time.Since(b.began) > slice {
			break
		}
		group.Go(func() error {
			for _, action := range queues[r] {
				err := b.do(ctx, m, action)
				if !once(action.Verb) || !errors.Is(err, engine.ErrUnreachable) {
					b.mu.Lock()
					b.tried[keyOf(action)] = time.Now()
					b.mu.Unlock()
				}
				if err != nil {
					return b.failed(action, r, err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// failed undoes the gang if a replica can't be made. Anything else is tried again.
func (b *batch) failed(action lifecycle.Action, r spec.Replica, err error) error {
	switch action.Verb {
	case lifecycle.Create, lifecycle.Start, lifecycle.Inject:
		b.engineFailed(fmt.Sprintf("can't %s %s", action.Verb, r), err)
		return nil
	case lifecycle.Release:
		return fmt.Errorf("can't release the run: %w", err)
	}
	return fmt.Errorf("can't %s %s: %w", action.Verb, r, err)
}

func (b *batch) do(ctx context.Context, m *machine, action lifecycle.Action) (err error) {
	defer killpoint.Around(string(action.Verb))()
	switch action.Verb {
	case lifecycle.Create, lifecycle.Start:
		c, err := b.pods.Container(action.ID)
		if err != nil {
			return err
		}
		// A kept container would keep the claim too.
		if !b.setup.Options.Keep || !b.setup.Local.Isolated {
			c.Claim = m.claim
		}
		if action.Verb == lifecycle.Create {
			return m.Engine.Create(ctx, c)
		}
		return m.Engine.Start(ctx, c)
	case lifecycle.Stop:
		return b.stop(ctx, action)
	case lifecycle.Inject, lifecycle.Lift:
		return b.inject(ctx, m, action)
	case lifecycle.Kill:
		return m.Engine.Kill(ctx, action.Name)
	case lifecycle.Remove:
		if err = m.Engine.Remove(ctx, action.Name); err == nil && action.Event != nil {
			b.inbox.addEvent(*action.Event)
		}
	case lifecycle.RemoveVolumes:
		all, _ := pod.VolumeNames(b.setup.Job, spec.Replica{Role: action.ID.Role, Index: action.ID.Index}, action.Scratch)
		return b.removeVolumes(ctx, m, all)
	case lifecycle.Release:
		return b.release(ctx, m)
	}
	return err
}
