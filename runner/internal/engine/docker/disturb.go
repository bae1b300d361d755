package docker

import (
	"context"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// SetPaused uses the cgroup freezer.
func (e *Engine) SetPaused(ctx context.Context, name string, paused bool) (err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	found, err := e.api.ContainerInspect(ctx, name)
	switch {
	case err != nil || !found.State.Running || found.State.Paused == paused:
		return ignoreNotFound(err)
	case paused:
		return ignoreEnded(e.api.ContainerPause(ctx, name))
	}
	return ignoreEnded(e.api.ContainerUnpause(ctx, name))
}

// SetConnected gives the pod its old address back, so that its connections carry on.
func (e *Engine) SetConnected(ctx context.Context, c engine.Container, connected bool) (err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	name, network := c.ID.Name(), networkName(c.ID.Run)
	found, err := e.api.ContainerInspect(ctx, name)
	switch {
	case err != nil || !found.State.Running || (found.NetworkSettings.Networks[network] != nil) == connected:
		return ignoreNotFound(err)
	case !connected:
		return e.api.NetworkDisconnect(ctx, network, name, false)
	}
	var r request
	r.useRunNetwork(c, e.api.ClientVersion())
	return e.api.NetworkConnect(ctx, network, name, r.network.EndpointsConfig[network])
}
