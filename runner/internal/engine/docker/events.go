package docker

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// kill is a signal that was sent through the daemon, or the kernel's OOM kill, which names none.
type kill struct {
	at     int64 // Unix nanoseconds
	signal string
}

// Watch follows the run's events, across restarts of the daemon.
func (e *Engine) Watch(ctx context.Context, run string, changed func()) {
	go e.prefetchInfo(ctx)
	for {
		_ = e.readEvents(ctx, runEvents(run), changed) // List reports a daemon that is gone
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
	}
}

// recallKills asks for the signals that Watch may have missed. The daemon keeps
// only its last few hundred events. It waits until a time that its clock has yet to reach.
func (e *Engine) recallKills(ctx context.Context, run string, until time.Time) error {
	options := runEvents(run)
	options.Since, options.Until = "1", until.Format(time.RFC3339Nano)
	return e.readEvents(ctx, options, func() {})
}

func runEvents(run string) events.ListOptions { return lifeEvents(labelled(engine.LabelRun, run)) }

// lifeEvents asks for the changes of the containers that pass a filter.
func lifeEvents(filter filters.Args) events.ListOptions {
	filter.Add("type", string(events.ContainerEventType))
	for _, action := range []events.Action{events.ActionCreate, events.ActionStart, events.ActionKill, events.ActionOOM, events.ActionDie, events.ActionDestroy} {
		filter.Add("event", string(action))
	}
	return events.ListOptions{Filters: filter}
}

func (e *Engine) readEvents(ctx context.Context, options events.ListOptions, changed func()) error {
	// The first call is for whatever happened before the stream was open.
	return e.eachEvent(ctx, options, changed, func(message events.Message) {
		e.seen.note(message)
		changed()
	})
}

func (e *Engine) eachEvent(ctx context.Context, options events.ListOptions, opened func(), each func(events.Message)) error {
	if err := e.negotiate(ctx); err != nil {
		return err
	}
	messages, failure := e.api.Events(ctx, options)
	opened()
	for {
		select {
		case message := <-messages:
			each(message)
		case err := <-failure:
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
	}
}

func (o *observations) note(message events.Message) {
	if message.Action != events.ActionKill && message.Action != events.ActionOOM {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.signals == nil {
		o.signals = map[string][]kill{}
	}
	id, k := message.Actor.ID, kill{message.TimeNano, message.Actor.Attributes["signal"]}
	if !slices.Contains(o.signals[id], k) {
		o.signals[id] = append(o.signals[id], k)
	}
}

// stopped says whether a container was told to end. Other signals, such as a
// SIGUSR1 that asks for a checkpoint, count only if its image stops on one.
func (o *observations) stopped(c *observed) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	unusual := c.stopSignal != "" && c.stopSignal != "SIGTERM"
	return slices.ContainsFunc(o.signals[c.id], func(k kill) bool {
		ending := slices.Contains([]string{"2", "3", "9", "15"}, k.signal) // INT, QUIT, KILL, TERM
		return (ending || unusual && k.signal != "") && k.at >= c.StartedAt.UnixNano()
	})
}

func (o *observations) ranOutOfMemory(c *observed) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.signals[c.id], func(k kill) bool { return k.signal == "" })
}
