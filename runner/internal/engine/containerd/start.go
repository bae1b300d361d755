//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// What a holder keeps alive, beside its pod's network namespace.
const (
	ipcPin = "ipc"
	shmPin = "shm"
)

// Start prepares all but the program's last step, records the start, and takes
// that step. A repeat begins anew until the record, and carries on after it.
func (h *handle) Start(ctx context.Context, want engine.Container) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	lock, err := slotOf(want.ID.Run, containerSlots, want.ID.Name()).lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	c, err := h.container(ctx, want.ID.Name())
	if err != nil {
		return err
	}
	if status, err := h.status(ctx, c, nil); err != nil || status.State != engine.Created {
		return err
	}
	if !c.slot.has(startedFile) {
		err = h.prepare(ctx, c, want)
		if refusal, ok := errors.AsType[cannotRun](err); ok {
			return c.slot.put(exitFile, exit{At: time.Now(), Code: engine.ExitStartError, StartError: string(refusal)})
		}
		if err != nil {
			return err
		}
		if err := c.slot.put(startedFile, time.Now()); err != nil || c.isHolder() {
			h.announce(ctx, c)
			return err
		}
	}
	if _, err = h.tasks.Start(ctx, &tasks.StartRequest{ContainerID: c.ID}); err == nil {
		return nil
	}
	// An earlier caller's request may have got there first.
	if status, unknown := h.status(ctx, c, nil); unknown == nil && status.State != engine.Created {
		return nil
	}
	return errgrpc.ToNative(err)
}

// cannotRun is why a program can't be started, where the engine is not at fault.
type cannotRun string

func (why cannotRun) Error() string { return string(why) }

func (h *handle) prepare(ctx context.Context, c container, want engine.Container) error {
	if err := h.keepClaim(ctx, want); err != nil {
		return err
	}
	if holder := holderSlot(want); isMember(want) && (!holder.has(startedFile) || holder.has(exitFile)) {
		return cannotRun("its pod's holder is not running")
	}
	if !isMember(want) && want.Pod.Subnet.IsValid() {
		if err := h.attach(ctx, want); err != nil {
			return err
		}
	}
	if c.isHolder() {
		return pinIPC(c.slot, want.Pod)
	}
	if err := h.pinSubPaths(c, want); err != nil {
		return cannotRun(err.Error())
	}
	// containerd may still be undoing the request of a caller that died.
	for deadline := time.Now().Add(slow); ; time.Sleep(retryPause) {
		err := h.createTask(ctx, c, want)
		if !taskIDTaken(err) || time.Now().After(deadline) {
			return err
		}
	}
}

func taskIDTaken(err error) bool {
	_, refused := errors.AsType[cannotRun](err)
	return !refused && (errdefs.IsAlreadyExists(err) || says(err, "file exists"))
}

func pinIPC(holder slot, pod engine.Pod) error {
	if err := holder.unpinAll(); err != nil || pod.HostIPC {
		return err
	}
	if err := mountTmpfs(holder.pin(shmPin), strings.Join(shmOptions(pod), ","), unix.MS_NOEXEC); err != nil {
		return err
	}
	return unshared(unix.CLONE_NEWIPC, func() error { return bind("/proc/thread-self/ns/ipc", holder.pin(ipcPin)) })
}

func (h *handle) createTask(ctx context.Context, c container, want engine.Container) error {
	// An earlier try may have left one, whose program never ran.
	if err := h.endTask(ctx, c); err != nil {
		return err
	}
	rootfs, err := h.snapshots().Mounts(ctx, c.SnapshotKey)
	if err != nil {
		return err
	}
	request := &tasks.CreateTaskRequest{ContainerID: c.ID, Rootfs: mount.ToProto(rootfs), Terminal: want.TTY}
	release, err := c.openStdio(request, want.Stdin)
	if err != nil {
		return fmt.Errorf("starting its logger: %w", err)
	}
	defer release()
	_, err = h.tasks.Create(ctx, request)
	return runcRefusal(errgrpc.ToNative(err))
}

// runcRefusal turns an error of runc's into a cannotRun, without the layers that wrap its words.
func runcRefusal(err error) error {
	if err == nil || unavailable(err) || errors.Is(err, context.Canceled) {
		return err
	}
	_, why, found := strings.Cut(err.Error(), "OCI runtime ")
	if !found {
		return err
	}
	if _, rest, found := strings.Cut(why, "unable to start container process: "); found {
		why = rest
	}
	return cannotRun(strings.TrimSuffix(why, ": unknown"))
}
