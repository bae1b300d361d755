// Package health runs a container's lifecycle hooks and probes, as the kubelet does.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/pod"
)

// Target is one running container.
type Target struct {
	Engine engine.Access
	Name   string
	Slot   pod.Slot
	// Ports maps a port of the manifest to the one that is reserved in its place.
	Ports map[int]int
	// Warn records what the user should know but that stops nothing.
	Warn func(reason, message string)
}

// Monitor runs the postStart hook, then the probes, until ctx ends or the
// container must be stopped. It reports each change.
func (t Target) Monitor(ctx context.Context, started time.Time, hooked bool, report func(lifecycle.Health)) {
	var mu sync.Mutex
	var state lifecycle.Health
	update := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		if change(); ctx.Err() == nil {
			report(state)
		}
	}
	condemn := func(kind string, probe *corev1.Probe, err error) {
		update(func() {
			state.Reason, state.Message = "Unhealthy", fmt.Sprintf("its %s probe failed: %v", kind, err)
			state.GraceSeconds = probe.TerminationGracePeriodSeconds
		})
	}
	c := t.Slot.Container

	if err := t.postStart(ctx, hooked); err != nil {
		update(func() { state.Reason, state.Message = "FailedPostStartHook", "its postStart hook failed: "+err.Error() })
		return
	}
	update(func() { state.Hooked = true })

	for err := range t.results(ctx, c.StartupProbe, started) {
		if err != nil {
			condemn("startup", c.StartupProbe, err)
			return
		}
		break
	}
	update(func() { state.Started, state.Ready = true, c.ReadinessProbe == nil })

	go func() {
		for err := range t.results(ctx, c.ReadinessProbe, started) {
			if err != nil {
				t.Warn("NotReady", fmt.Sprintf("its readiness probe fails (%v). On a cluster, its name would not resolve meanwhile", err))
			}
			update(func() { state.Ready = err == nil })
		}
	}()
	for err := range t.results(ctx, c.LivenessProbe, started) {
		if err != nil {
			condemn("liveness", c.LivenessProbe, err)
			return
		}
	}
}

// postStart waits for an engine that is away, which is no failure of the hook.
func (t Target) postStart(ctx context.Context, done bool) error {
	for !done {
		err := t.hook(ctx, t.Slot.PostStart())
		if !errors.Is(err, engine.ErrUnreachable) || sleep(ctx, time.Second) != nil {
			return err
		}
	}
	return nil
}

// PreStop runs that hook. Its failure doesn't hold up the stop.
func (t Target) PreStop(ctx context.Context) {
	if err := t.hook(ctx, t.Slot.PreStop()); err != nil {
		t.Warn("FailedPreStopHook", "its preStop hook failed: "+err.Error())
	}
}

// results yields a probe's outcome each time that it changes: nil once it has
// passed often enough in a row, and the last error once it has failed often enough.
func (t Target) results(ctx context.Context, probe *corev1.Probe, started time.Time) func(func(error) bool) {
	return func(yield func(error) bool) {
		if probe == nil {
			return
		}
		var passes, failures int32
		var reported *bool
		next := started.Add(seconds(probe.InitialDelaySeconds))
		for sleep(ctx, time.Until(next)) == nil {
			next = time.Now().Add(seconds(cmp.Or(probe.PeriodSeconds, 10)))
			err := t.probe(ctx, probe)
			switch {
			case ctx.Err() != nil, errors.Is(err, engine.ErrUnreachable):
				continue // says nothing about the container
			case errors.Is(err, engine.ErrNoRoute):
				t.Warn("ProbeSkipped", "a network probe counts as passed, since "+err.Error())
				yield(nil)
				return
			case err == nil:
				passes, failures = passes+1, 0
			default:
				passes, failures = 0, failures+1
			}
			settled := passes >= cmp.Or(probe.SuccessThreshold, 1) || failures >= cmp.Or(probe.FailureThreshold, 3)
			if settled && (reported == nil || *reported != (err == nil)) {
				if reported = new(err == nil); !yield(err) {
					return
				}
			}
		}
	}
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
