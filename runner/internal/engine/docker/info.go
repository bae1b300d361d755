package docker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// description is the daemon's of itself. It is slow to get, since the daemon runs several programs for it.
type description struct {
	system.Info
	askedAt time.Time
}

// Info describes the daemon's machine, which may be a virtual one.
func (e *Engine) Info(ctx context.Context) (_ engine.Info, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	info, err := e.readInfo(ctx, e.api)
	if err != nil {
		return engine.Info{}, err
	}
	if info.OSType != "linux" {
		return engine.Info{}, fmt.Errorf("the Docker daemon at %s runs %s containers; switch it to Linux containers", e.endpoint.Host, info.OSType)
	}
	result := engine.Info{
		Version:     info.ServerVersion,
		Arch:        cmp.Or(goArch[info.Architecture], info.Architecture),
		CPUs:        info.NCPU,
		MemoryBytes: info.MemTotal,
		Isolated:    true,
		Warnings:    droppedLimits(info),
	}
	if !e.endpoint.local() {
		// Cloned machines share a daemon id.
		result.Machine = info.ID + "/" + info.Name
	}
	return result, nil
}

// goArch has the kernel's names that Go spells otherwise.
var goArch = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}

func droppedLimits(info *system.Info) []string {
	var warnings []string
	if !info.MemoryLimit {
		warnings = append(warnings, "memory limits are not enforced: Docker has no memory cgroup on this machine")
	} else if !info.SwapLimit {
		warnings = append(warnings, "memory limits don't cover swap: the kernel does no swap accounting")
	}
	if !info.CPUCfsQuota {
		warnings = append(warnings, "CPU limits are not enforced: Docker has no CPU cgroup on this machine")
	}
	return warnings
}

func (e *Engine) readInfo(ctx context.Context, api *client.Client) (*system.Info, error) {
	asked := time.Now()
	info, err := api.Info(ctx)
	if err != nil {
		return nil, err
	}
	theirs := parseTime(info.SystemTime)
	e.sameClock.Store(e.endpoint.local() && theirs.After(asked) && theirs.Before(time.Now()))
	e.info.Store(&description{info, asked})
	return &info, nil
}

// clock gives the daemon's time, over a new connection. So it fails for a daemon that is shutting down.
func (e *Engine) clock(ctx context.Context) (time.Time, error) {
	if e.sameClock.Load() {
		_, err := e.fresh.Ping(ctx)
		return time.Now(), err
	}
	info, err := e.readInfo(ctx, e.fresh)
	if err != nil {
		return time.Time{}, err
	}
	return parseTime(info.SystemTime), nil
}

// knownInfo is the latest description, however old.
func (e *Engine) knownInfo(ctx context.Context) (*description, error) {
	if known := e.info.Load(); known != nil {
		return known, nil
	}
	return e.recentInfo(ctx, math.MaxInt64)
}

func (e *Engine) recentInfo(ctx context.Context, age time.Duration) (*description, error) {
	if err := e.describing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer e.describing.Release(1)
	// Round drops the monotonic reading, which stands still while a laptop sleeps.
	if known := e.info.Load(); known == nil || time.Since(known.askedAt.Round(0)).Abs() > age {
		if _, err := e.readInfo(ctx, e.api); err != nil {
			return nil, err
		}
	}
	return e.info.Load(), nil
}

// prefetchInfo asks early, so that the first claim or container need not wait.
func (e *Engine) prefetchInfo(ctx context.Context) {
	ctx, done := e.within(ctx, quick)
	_, err := e.knownInfo(ctx)
	done(&err) // whoever needs it meets the same failure
}

// daemonNow asks for the daemon's time once a minute. In between it is ahead
// by the time that a request takes to arrive.
func (e *Engine) daemonNow(ctx context.Context) (time.Time, error) {
	known, err := e.recentInfo(ctx, time.Minute)
	if err != nil {
		return time.Time{}, err
	}
	return parseTime(known.SystemTime).Add(time.Since(known.askedAt)), nil
}
