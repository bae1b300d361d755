package docker

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
	"github.com/hashicorp/go-multierror"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// releaseTime is how long a volume or network may stay in use after its containers are gone.
const releaseTime = 5 * time.Second

// Remove deletes a container with its anonymous volumes, and returns once it is gone.
func (e *Engine) Remove(ctx context.Context, name string) (err error) {
	if err := e.ending.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.ending.Release(1)
	ctx, done := e.within(ctx, slow)
	defer done(&err)
	if err := e.removeContainer(ctx, name); err != nil {
		return err
	}
	return e.removeMessage(ctx, name)
}

func (e *Engine) removeContainer(ctx context.Context, name string) error {
	for {
		err := e.api.ContainerRemove(ctx, name, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if !says(err, "already in progress") {
			return advise("removing "+name, ignoreNotFound(err))
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// RemoveVolume deletes one of a run's volumes.
func (e *Engine) RemoveVolume(ctx context.Context, run, name string) error {
	return e.removeVolume(ctx, volumeName(run, name))
}

func (e *Engine) removeVolume(ctx context.Context, name string) (err error) {
	ctx, done := e.within(ctx, slow)
	defer done(&err)
	for giveUp := time.Now().Add(releaseTime); ; {
		err := ignoreNotFound(e.api.VolumeRemove(ctx, name, false))
		if !cerrdefs.IsConflict(err) || time.Now().After(giveUp) {
			return advise("removing the volume "+name, err)
		}
		// A crash may have left the container that was filling it.
		if err := e.removeContainer(ctx, fillerName(name)); err != nil {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// RemoveRun deletes a run's containers, volumes, claim and network. It carries on
// past failures, and returns nil only when all are gone.
func (e *Engine) RemoveRun(ctx context.Context, run string) error {
	var problems *multierror.Error
	for _, label := range []string{engine.LabelRun, labelHelper} {
		problems = multierror.Append(problems, drain(ctx, e.Remove, func() ([]string, error) { return e.containerNames(ctx, label, run) }))
	}
	containersGone := problems.Len() == 0
	problems = multierror.Append(problems, drain(ctx, e.removeVolume, func() ([]string, error) { return e.volumeNames(ctx, run) }))
	if containersGone {
		problems = multierror.Append(problems, e.removeVolume(ctx, claimName(run)))
	}
	// ErrLeftover promises that all else is gone.
	if err := e.RemoveNetwork(ctx, run); problems.Len() == 0 || !errors.Is(err, engine.ErrLeftover) {
		problems = multierror.Append(problems, err)
	}
	problems.ErrorFormat = distinctErrors
	return problems.ErrorOrNil()
}

func distinctErrors(errs []error) string {
	var texts []string
	seen := map[string]bool{}
	for _, err := range errs {
		if text := err.Error(); !seen[text] {
			seen[text] = true
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

// drain removes what list finds until it finds nothing.
func drain(ctx context.Context, remove func(context.Context, string) error, list func() ([]string, error)) error {
	var last []string
	for range 10 {
		names, err := list()
		if err != nil || len(names) == 0 {
			return err
		}
		var removals multierror.Group
		slots := make(chan struct{}, parallelism)
		for _, name := range names {
			slots <- struct{}{}
			removals.Go(func() error {
				defer func() { <-slots }()
				return remove(ctx, name)
			})
		}
		if err := removals.Wait().ErrorOrNil(); err != nil {
			return err
		}
		last = names
	}
	return fmt.Errorf("after each removal Docker still lists %s", strings.Join(last, ", "))
}

func (e *Engine) containerNames(ctx context.Context, label, run string) (names []string, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	found, err := e.api.ContainerList(ctx, container.ListOptions{All: true, Filters: labelled(label, run)})
	for _, c := range found {
		names = append(names, summaryName(c))
	}
	return names, err
}

func (e *Engine) volumeNames(ctx context.Context, run string) (names []string, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	found, err := e.api.VolumeList(ctx, volume.ListOptions{Filters: labelled(engine.LabelRun, run)})
	for _, v := range found.Volumes {
		names = append(names, v.Name)
	}
	return names, err
}

// RemoveNetwork deletes a run's network.
func (e *Engine) RemoveNetwork(ctx context.Context, run string) (err error) {
	name := networkName(run)
	ctx, done := e.within(ctx, slow)
	defer done(&err)
	for giveUp := time.Now().Add(releaseTime); ; {
		err := ignoreNotFound(e.api.NetworkRemove(ctx, name))
		if says(err, ambiguous) {
			err = e.removeTwins(ctx, name, netip.Prefix{})
		}
		if !says(err, "active endpoints") {
			return advise("removing the network "+name, err)
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("%w: Docker has lost count of the containers on %s; after its next restart, run `docker network rm %[2]s`", engine.ErrLeftover, name)
		}
		found, err := e.api.NetworkInspect(ctx, name, network.InspectOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
		// These are stale endpoints, or containers that someone else attached.
		// If one stays, the next removal says so.
		for _, endpoint := range found.Containers {
			_ = e.api.NetworkDisconnect(ctx, name, endpoint.Name, true)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}
