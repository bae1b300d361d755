//go:build linux

package containerd

import (
	"context"
	"fmt"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/vishvananda/netlink"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// SetPaused uses the cgroup freezer.
func (h *handle) SetPaused(ctx context.Context, name string, paused bool) error {
	return h.ifPresent(ctx, name, func(ctx context.Context, c container) error { return h.setPaused(ctx, c, paused) })
}

func (h *handle) setPaused(ctx context.Context, c container, paused bool) error {
	process, err := h.task(ctx, c)
	switch status := process.GetStatus(); {
	case paused && status == task.Status_RUNNING:
		_, err = h.tasks.Pause(ctx, &tasks.PauseTaskRequest{ContainerID: c.ID})
	case !paused && status == task.Status_PAUSED:
		_, err = h.tasks.Resume(ctx, &tasks.ResumeTaskRequest{ContainerID: c.ID})
	}
	if err != nil {
		if after, _ := h.task(ctx, c); after.GetStatus() == task.Status_STOPPED {
			return nil // it ended meanwhile
		}
	}
	return ignoreNotFound(errgrpc.ToNative(err))
}

// SetConnected takes the pod's link off the bridge, or puts it back. The pod
// keeps its interface and address, so its connections carry on.
func (h *handle) SetConnected(ctx context.Context, want engine.Container, connected bool) error {
	return h.ifPresent(ctx, want.ID.Name(), func(ctx context.Context, c container) error {
		if status, err := h.status(ctx, c, nil); err != nil || status.State != engine.Running {
			return err
		}
		var name string
		if !podSlot(want).get(linkFile, &name) {
			return fmt.Errorf("%s is on no private network", c.name)
		}
		link := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}
		if !connected {
			return netlink.LinkSetNoMaster(link)
		}
		bridge, err := netlink.LinkByName(bridgeName(want.ID.Run))
		if err != nil {
			return err
		}
		return netlink.LinkSetMaster(link, bridge)
	})
}
