package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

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
	verb lifecycle.Verb
	name string
}

// act carries out actions, those of one replica in order. It reports whether
// it began any.
func (s *supervisor) act(ctx context.Context, actions []lifecycle.Action) bool {
	// A stop signal is sent once: to many programs, a second one means "abort".
	maps.DeleteFunc(s.tried, func(key actionKey, at time.Time) bool { return key.verb != lifecycle.Stop && time.Since(at) >= tick/2 })
	var order []spec.Replica
	queues := map[spec.Replica][]lifecycle.Action{}
	for _, action := range actions {
		if _, tried := s.tried[actionKey{action.Verb, action.Name}]; tried && action.Verb != lifecycle.RemoveVolumes {
			continue
		}
		r := spec.Replica{Role: action.ID.Role, Index: action.ID.Index}
		if queues[r] == nil {
			order = append(order, r)
		}
		queues[r] = append(queues[r], action)
	}
	if len(order) == 0 {
		return false
	}

	pods, began := s.setup.Pods(s.record, s.secrets), time.Now()
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, r := range order {
		if time.Since(began) > slice {
			break
		}
		group.Go(func() error {
			for _, action := range queues[r] {
				err := s.do(ctx, pods, action)
				mu.Lock()
				s.tried[actionKey{action.Verb, action.Name}] = time.Now()
				mu.Unlock()
				if err != nil {
					return s.actionFailed(action, r, err)
				}
			}
			return nil
		})
	}
	s.noteCleanUp(group.Wait())
	return true
}

// actionFailed undoes the gang if a replica can't be made. Anything else is tried again.
func (s *supervisor) actionFailed(action lifecycle.Action, r spec.Replica, err error) error {
	switch action.Verb {
	case lifecycle.Create, lifecycle.Start:
		s.engineFailed(fmt.Sprintf("can't %s %s", action.Verb, r), err)
		return nil
	case lifecycle.Release:
		return fmt.Errorf("can't release the run: %w", err)
	}
	return fmt.Errorf("can't %s %s: %w", action.Verb, r, err)
}

func (s *supervisor) do(ctx context.Context, pods *pod.Gang, action lifecycle.Action) (err error) {
	switch action.Verb {
	case lifecycle.Create, lifecycle.Start:
		c, err := pods.Container(action.ID)
		if err != nil {
			return err
		}
		if action.Verb == lifecycle.Create {
			return s.engine.Create(ctx, c)
		}
		return s.engine.Start(ctx, c)
	case lifecycle.Stop:
		return s.stop(ctx, action)
	case lifecycle.Kill:
		return s.engine.Kill(ctx, action.Name)
	case lifecycle.Remove:
		if err = s.engine.Remove(ctx, action.Name); err == nil && action.Event != nil {
			s.inbox.addEvent(*action.Event)
		}
	case lifecycle.RemoveVolumes:
		for _, name := range pod.VolumeNames(s.setup.Job, spec.Replica{Role: action.ID.Role, Index: action.ID.Index}, action.Scratch) {
			err = errors.Join(err, s.engine.RemoveVolume(ctx, s.id, name))
		}
	case lifecycle.Release:
		return s.release(ctx)
	}
	return err
}

func (s *supervisor) release(ctx context.Context) error {
	if err := s.engine.RemoveRun(ctx, s.id); err != nil {
		return err
	}
	if err := os.RemoveAll(s.Dir.Engine(s.id)); err != nil {
		return err
	}
	s.inbox.update(func(seen *lifecycle.Observed) { seen.Released = true })
	return nil
}
