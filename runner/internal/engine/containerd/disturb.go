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
	if err != nil || !needsChange(process, paused) {
		return err
	}
	if paused {
		_, err = h.tasks.Pause(ctx, &tasks.PauseTaskRequest{ContainerID: c.ID})
	} else {
		_, err = h.tasks.Resume(ctx, &tasks.ResumeTaskRequest{ContainerID: c.ID})
	}
	// It may have ended meanwhile, which runc sees before the shim does, or another caller was first.
	if err == nil || says(err, "container not running", "container not paused", "a running process", "a paused container") {
		return nil
	}
	if after, unknown := h.task(ctx, c); unknown == nil && !needsChange(after, paused) {
		return nil
	}
	return errgrpc.ToNative(err)
}

// needsChange says that a task may be live, and not yet as frozen or thawed as is wanted.
func needsChange(process *task.Process, paused bool) bool {
	switch process.GetStatus() {
	case task.Status_RUNNING:
		return paused
	case task.Status_PAUSING, task.Status_PAUSED:
		return !paused
	case task.Status_UNKNOWN:
		return process != nil
	}
	return false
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
