//go:build linux

package containerd

import (
	"context"
	"errors"
	"time"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/moby/sys/signal"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Stop sends the image's stop signal, or SIGTERM.
func (h *handle) Stop(ctx context.Context, name string) error {
	return h.ifPresent(ctx, name, func(ctx context.Context, c container) error {
		sig, err := signal.ParseSignal(c.Labels[labelStopSignal])
		if err != nil {
			sig = unix.SIGTERM
		}
		return h.signal(ctx, c, sig)
	})
}

// Kill is Stop with SIGKILL.
func (h *handle) Kill(ctx context.Context, name string) error {
	return h.ifPresent(ctx, name, func(ctx context.Context, c container) error { return h.signal(ctx, c, unix.SIGKILL) })
}

func (h *handle) signal(ctx context.Context, c container, sig unix.Signal) error {
	if status, err := h.status(ctx, c, nil); err != nil || status.State != engine.Running {
		return err
	}
	if c.isHolder() {
		defer h.announce(ctx, c)
		return ignoreAbsent(errors.Join(c.slot.unpinAll(), c.slot.put(exitFile, killed())))
	}
	// A frozen program takes no signal.
	if err := errors.Join(ignoreAbsent(c.slot.put(signalledFile, time.Now())), h.setPaused(ctx, c, false)); err != nil {
		return err
	}
	_, err := h.tasks.Kill(ctx, &tasks.KillRequest{ContainerID: c.ID, Signal: uint32(sig)})
	return ignoreNotFound(errgrpc.ToNative(err))
}
