package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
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
		all, _ := pod.VolumeNames(s.setup.Job, spec.Replica{Role: action.ID.Role, Index: action.ID.Index}, action.Scratch)
		return s.removeVolumes(ctx, all)
	case lifecycle.Release:
		return s.release(ctx)
	}
	return err
}

func (s *supervisor) release(ctx context.Context) (err error) {
	if s.setup.Options.Keep && s.record.Run.Verdict != nil {
		err = s.keep(ctx)
	} else if err = s.engine.RemoveRun(ctx, s.id); err == nil || errors.Is(err, engine.ErrLeftover) {
		err = cmp.Or(os.RemoveAll(s.Dir.Engine(s.id)), err)
	}
	if errors.Is(err, engine.ErrLeftover) {
		s.inbox.addEvent(store.Event{Reason: "NetworkLeft", Message: err.Error(), Warning: true})
	} else if err != nil {
		return err
	}
	s.inbox.update(func(seen *lifecycle.Observed) { seen.Released = true })
	return nil
}

// keep removes all but the stopped containers and their volumes.
func (s *supervisor) keep(ctx context.Context) error {
	if s.setup.Local.Isolated {
		return s.engine.RemoveNetwork(ctx, s.id)
	}
	// With no holder to end them, memory volumes would leave Secrets on the disk.
	var err error
	for _, r := range s.record.Replicas {
		_, memory := pod.VolumeNames(s.setup.Job, spec.Replica{Role: r.Role, Index: r.Index}, r.Scratch)
		err = errors.Join(err, s.removeVolumes(ctx, memory))
	}
	return err
}

func (s *supervisor) removeVolumes(ctx context.Context, names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, s.engine.RemoveVolume(ctx, s.id, name))
	}
	return err
}
