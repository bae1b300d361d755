package docker

import (
	"cmp"
	"context"
	"fmt"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Create makes a container and its volumes, unless it exists.
func (e *Engine) Create(ctx context.Context, c engine.Container) (err error) {
	ctx, done := e.within(ctx, slow)
	defer done(&err)
	name := c.ID.Name()
	defer e.lock(name)()
	if _, err := e.api.ContainerInspect(ctx, name); !cerrdefs.IsNotFound(err) {
		return err
	}
	err = e.create(ctx, c)
	if says(err, ambiguous) { // the network has just gained a twin
		err = e.create(ctx, c)
	}
	// Most directories exist, so the slow way to make one waits for a complaint.
	if says(err, missingSource) {
		if err = e.makeHostDirs(ctx, c.ID.Run, c.Mounts); err == nil {
			err = e.create(ctx, c)
		}
	}
	return advise("creating "+name, err)
}

func (e *Engine) create(ctx context.Context, c engine.Container) error {
	r, err := e.translate(ctx, c)
	if err != nil {
		return err
	}
	if err := e.addMounts(ctx, r, c); err != nil {
		return err
	}
	if err := e.restoreNetwork(ctx, c); err != nil {
		return err
	}
	if c.MessagePath != "" && !isHolder(c) {
		return e.submitWithMessage(ctx, r, c)
	}
	return e.submit(ctx, c.ID.Name(), r)
}

// submit returns once a container of that name exists.
func (e *Engine) submit(ctx context.Context, name string, r *request) error {
	for {
		_, err := e.api.ContainerCreate(ctx, &r.Config, &r.host, &r.network, nil, name)
		switch {
		case cerrdefs.IsConflict(err):
			// The name is taken before the container can be seen, and is freed if creating it fails.
			if _, err = e.api.ContainerInspect(ctx, name); cerrdefs.IsNotFound(err) {
				err = pause(ctx)
				break
			}
			return err
		case says(err, "no such image") && r.Image == holderImage:
			err = e.importHolder(ctx)
		case says(err, "no such image"):
			return fmt.Errorf("%w; it was removed or built anew after the job was submitted, so submit the job again", markNotFound(err, "image "+r.Image))
		case says(err, "max-buffer-size") && r.host.LogConfig.Config["mode"] != "":
			// The daemon's default has an option that only its own mode allows.
			delete(r.host.LogConfig.Config, "mode")
			err = nil
		default:
			return err
		}
		if err != nil {
			return err
		}
	}
}

// Start runs a container that has never run.
func (e *Engine) Start(ctx context.Context, c engine.Container) (err error) {
	ctx, done := e.within(ctx, slow)
	defer done(&err)
	name := c.ID.Name()
	defer e.lock(name)()
	defer e.seen.recheck(name)
	found, err := e.inspect(ctx, name)
	if err != nil || status(found).State != engine.Created {
		return err
	}
	if err := e.restoreNetwork(ctx, c); err != nil {
		return err
	}
	if err := e.readyMounts(ctx, c); err != nil {
		return advise("starting "+name, err)
	}
	err = e.api.ContainerStart(ctx, name, container.StartOptions{})
	if err != nil {
		if after, inspectErr := e.inspect(ctx, name); inspectErr == nil && status(after).StartError != "" {
			return nil
		}
	}
	return advise("starting "+name, err)
}

const missingSource = "bind source path does not exist"

// advice is what to do about the daemon's refusals, by their wording.
var advice = []struct{ phrase, fix string }{
	{missingSource, "make it on the daemon's machine, or give the hostPath the type DirectoryOrCreate"},
	{"could not select device driver", "install the NVIDIA Container Toolkit and restart Docker"},
	{"nvidia-container", "check that nvidia-smi works and that the NVIDIA Container Toolkit is installed"},
	{"port is already allocated", "publish it on another local port"},
	{"failed to bind host port", "publish it on another local port"},
	{"failed to listen on TCP socket", "publish it on another local port"},
	{"bind: address already in use", "publish it on another local port"},
	{"address already in use", "another container has this replica's address; remove it from the run's network"},
	{"non running container", "the container that holds the pod's network has stopped"},
	{"no command specified", "the image has none, so set the container's command"},
	{"not a directory", "a file can be mounted only over a file, and a directory over a directory"},
	{"no space left", "free some of Docker's disk (`docker system df` shows what fills it)"},
}

func advise(doing string, err error) error {
	if err == nil {
		return nil
	}
	for _, a := range advice {
		if says(err, a.phrase) {
			return fmt.Errorf("%s: %w; %s", doing, err, a.fix)
		}
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// Stop sends the image's stop signal, or SIGTERM.
func (e *Engine) Stop(ctx context.Context, name string) error { return e.signal(ctx, name, "") }

// Kill sends SIGKILL.
func (e *Engine) Kill(ctx context.Context, name string) error {
	if err := e.ending.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.ending.Release(1)
	return e.signal(ctx, name, "SIGKILL")
}

func (e *Engine) signal(ctx context.Context, name, signal string) (err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	found, err := e.api.ContainerInspect(ctx, name)
	if err != nil || !found.State.Running {
		return ignoreNotFound(err)
	}
	return ignoreEnded(e.api.ContainerKill(ctx, name, cmp.Or(signal, found.Config.StopSignal, "SIGTERM")))
}

func (e *Engine) inspect(ctx context.Context, name string) (_ container.InspectResponse, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	found, err := e.api.ContainerInspect(ctx, name)
	return found, markNotFound(err, "container "+name)
}
