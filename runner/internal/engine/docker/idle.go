package docker

import (
	"context"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// activity is what a handle remembers between calls of Claims. The daemon
// forgets a removed container, and keeps only its last few hundred events.
type activity struct {
	mu       sync.Mutex
	changed  map[string]time.Time // by run, on the daemon's clock
	finished map[string]time.Time // by container id
}

// idleTimes gives engine.Claim.Idle for the run of each claim.
func (e *Engine) idleTimes(ctx context.Context, claims []*volume.Volume) (map[string]time.Duration, error) {
	a := &e.activity
	a.mu.Lock()
	defer a.mu.Unlock()
	ofAnyRun := filters.NewArgs(filters.Arg("label", engine.LabelRun))
	containers, err := e.api.ContainerList(ctx, container.ListOptions{All: true, Filters: ofAnyRun})
	if err != nil {
		return nil, err
	}
	now, err := e.daemonNow(ctx)
	if err != nil {
		return nil, err
	}

	changed := map[string]time.Time{}
	for _, v := range claims {
		run := v.Labels[labelClaim]
		changed[run] = parseTime(v.CreatedAt)
	}
	note := func(run string, at time.Time) {
		if last, claimed := changed[run]; claimed && at.After(last) {
			changed[run] = at
		}
	}
	for run, at := range a.changed {
		note(run, at)
	}
	running := map[string]bool{}
	for _, c := range containers {
		run := c.Labels[engine.LabelRun]
		if _, claimed := changed[run]; claimed && (c.State == container.StateRunning || c.State == container.StatePaused) {
			running[run] = true
			note(run, now)
		}
	}
	finished := map[string]time.Time{}
	for _, c := range containers {
		run := c.Labels[engine.LabelRun]
		if _, claimed := changed[run]; !claimed || running[run] {
			continue
		}
		note(run, time.Unix(c.Created, 0))
		if c.State != container.StateCreated {
			if finished[c.ID], err = e.finishTime(ctx, c.ID); err != nil {
				return nil, err
			}
			note(run, finished[c.ID])
		}
	}
	// Only events tell of a container that was removed a moment ago, as between two attempts.
	if len(running) < len(changed) {
		options := lifeEvents(ofAnyRun)
		options.Since, options.Until = "1", now.Format(time.RFC3339Nano)
		err := e.eachEvent(ctx, options, func() {}, func(m events.Message) {
			note(m.Actor.Attributes[engine.LabelRun], time.Unix(0, m.TimeNano))
		})
		if err != nil {
			return nil, err
		}
	}
	a.changed, a.finished = changed, finished

	idle := map[string]time.Duration{}
	for run, at := range changed {
		if !running[run] {
			idle[run] = max(now.Sub(at), time.Nanosecond)
		}
	}
	return idle, nil
}

// finishTime is zero for a container that is gone.
func (e *Engine) finishTime(ctx context.Context, id string) (time.Time, error) {
	if at, known := e.activity.finished[id]; known {
		return at, nil
	}
	found, err := e.api.ContainerInspect(ctx, id)
	if err != nil {
		return time.Time{}, ignoreNotFound(err)
	}
	return parseTime(found.State.FinishedAt), nil
}
