//go:build linux

package containerd

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Remove kills and deletes a container.
func (h *handle) Remove(ctx context.Context, name string) error {
	return h.ifPresent(ctx, name, h.remove)
}

// endTask kills and deletes the container's task, if it has one, and waits for its logger.
func (h *handle) endTask(ctx context.Context, c container) error {
	process, err := h.task(ctx, c)
	if process != nil && process.Status != task.Status_STOPPED {
		_ = c.slot.put(signalledFile, time.Now()) // for a List that comes between
		_, err = h.tasks.Kill(ctx, &tasks.KillRequest{ContainerID: c.ID, Signal: uint32(unix.SIGKILL), All: true})
		if ignoreNotFound(err) == nil {
			bounded, cancel := context.WithTimeout(ctx, slow)
			defer cancel()
			_, err = h.tasks.Wait(bounded, &tasks.WaitRequest{ContainerID: c.ID})
		}
	}
	if process != nil && ignoreNotFound(err) == nil {
		_, err = h.tasks.Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: c.ID})
	}
	if err := ignoreNotFound(errgrpc.ToNative(err)); err != nil {
		return err
	}
	if !c.slot.has(startedFile) {
		_ = os.Remove(c.slot.path(signalledFile)) // it would be held against the next task
	}
	return c.slot.awaitHelper(ctx)
}

func (h *handle) remove(ctx context.Context, c container) error {
	lock, err := c.slot.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := h.endTask(ctx, c); err != nil {
		return err
	}
	if err := ignoreNotFound(h.client.ContainerService().Delete(ctx, c.ID)); err != nil {
		return err
	}
	if c.SnapshotKey != "" {
		err = ignoreNotFound(h.client.SnapshotService(c.Snapshotter).Remove(ctx, c.SnapshotKey))
	}
	if filepath.Base(c.dir) == c.ID { // a label is no proof that a directory is tfrun's
		err = errors.Join(err, os.RemoveAll(c.dir))
	}
	return errors.Join(err, c.slot.discard())
}

// RemoveNetwork also lets go of what a finished run's containers would keep in
// memory: their tasks' shims, and the memory volumes.
func (h *handle) RemoveNetwork(ctx context.Context, run string) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	all, err := h.containers(ctx, run)
	if err != nil {
		return err
	}
	err = each(all, func(c container) error {
		if status, err := h.status(ctx, c, nil); err != nil || status.State != engine.Exited {
			return err
		}
		return h.endTask(ctx, c)
	})
	return errors.Join(err, removeMemoryVolumes(run), removeNetwork(ctx, run))
}

// RemoveRun deletes all that is left of a run.
func (h *handle) RemoveRun(ctx context.Context, run string) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	// The run may be another store's, and its claim names its namespace.
	if ctx, err = h.inNamespaceOf(ctx, run); err != nil {
		return err
	}
	all, err := h.containers(ctx, run)
	if err != nil {
		return err
	}
	if err := each(all, func(c container) error { return h.remove(ctx, c) }); err != nil {
		return err
	}
	if err := errors.Join(h.removeSnapshots(ctx, run), h.releaseImages(ctx, run), h.removeFiles(run)); err != nil {
		return err
	}
	if err := errors.Join(h.DropClaim(ctx, run), removeNetwork(ctx, run)); err != nil {
		return err
	}
	return os.RemoveAll(runDir(run))
}

// removeSnapshots finds those whose Create or Remove was cut short.
func (h *handle) removeSnapshots(ctx context.Context, run string) error {
	var names []string
	err := h.snapshots().Walk(ctx, func(_ context.Context, info snapshots.Info) error {
		names = append(names, info.Name)
		return nil
	}, ofRun(run))
	return errors.Join(ignoreNotFound(err), each(names, func(name string) error { return ignoreNotFound(h.snapshots().Remove(ctx, name)) }))
}

func (h *handle) removeFiles(run string) error {
	err := errors.Join(each(slotsOf(run, containerSlots), slot.discard), each(slotsOf(run, volumeSlots), slot.discard))
	if err != nil || h.dir == "" {
		return err
	}
	return os.RemoveAll(h.diskDir(run))
}
