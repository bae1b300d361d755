//go:build linux

package containerd

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/capture"
)

// The records in a container's slot. Each is written once.
const (
	startedFile   = "started"   // a time
	signalledFile = "signalled" // a time
	exitFile      = "exit"      // an exit
)

// exit is how a container ended.
type exit struct {
	At                   time.Time
	Code                 int
	OOMKilled, Signalled bool
	StartError, Message  string
}

// killed is the end of a container of which containerd has no exit code.
func killed() exit { return exit{At: time.Now(), Code: engine.ExitKilled, Signalled: true} }

// List gives the machine's boot as the epoch: containers outlive a restart of containerd.
func (h *handle) List(ctx context.Context, run string) (_ engine.Snapshot, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return engine.Snapshot{}, err
	}
	statuses, err := h.statuses(ctx, run)
	return engine.Snapshot{Epoch: strings.TrimSpace(string(boot)), Containers: statuses}, err
}

func (h *handle) statuses(ctx context.Context, run string) (statuses []engine.Status, _ error) {
	all, err := h.containers(ctx, run)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	// This leaves out a task whose shim is slow to answer.
	listed, err := h.tasks.List(ctx, &tasks.ListTasksRequest{})
	if err != nil {
		return nil, errgrpc.ToNative(err)
	}
	byID := map[string]*task.Process{}
	for _, process := range listed.Tasks {
		byID[process.ID] = process
	}
	for _, c := range all {
		status, err := h.status(ctx, c, byID[c.ID])
		if err == nil {
			statuses = append(statuses, status)
		} else if !errors.Is(err, engine.ErrNotFound) {
			return nil, err
		}
	}
	return statuses, nil
}

// task is nil for a container that has none, and of unknown status while its shim is slow to answer.
func (h *handle) task(ctx context.Context, c container) (*task.Process, error) {
	found, err := h.tasks.Get(ctx, &tasks.GetRequest{ContainerID: c.ID})
	// containerd 1 gives that status itself, where containerd 2 fails.
	if err = errgrpc.ToNative(err); errdefs.IsDeadlineExceeded(err) && ctx.Err() == nil {
		return &task.Process{Status: task.Status_UNKNOWN}, nil
	}
	return found.GetProcess(), ignoreNotFound(err)
}

// status records an exit when it first sees it, so that the answer outlasts
// the task. It asks for the task unless that is given.
func (h *handle) status(ctx context.Context, c container, process *task.Process) (_ engine.Status, err error) {
	status := engine.Status{Name: c.name, ID: c.id}
	started := c.slot.get(startedFile, &status.StartedAt)
	var end exit
	switch foreign := c.dir == ""; {
	case c.slot.get(exitFile, &end):
	case !foreign && !c.slot.has("."):
		// It is on its way out, or from before the machine's restart.
		if _, err := h.container(ctx, c.name); err != nil {
			return status, err
		}
		end = killed()
	case !foreign && !started:
		return status, nil
	case c.isHolder():
		status.State = engine.Running
		return status, nil
	default:
		// One that was listed before the start's record may be of an earlier try.
		if process.GetStatus() != task.Status_RUNNING {
			if process, err = h.task(ctx, c); err != nil {
				return status, err
			}
		}
		if process.GetStatus() == task.Status_CREATED || foreign && process == nil {
			return engine.Status{Name: c.name, ID: c.id}, nil
		}
		if process != nil && process.Status != task.Status_STOPPED {
			status.State = engine.Running
			return status, nil
		}
		end = settle(ctx, c, process)
	}
	status.State, status.FinishedAt, status.ExitCode = engine.Exited, end.At, end.Code
	status.OOMKilled, status.Signalled, status.StartError, status.Message = end.OOMKilled, end.Signalled, end.StartError, end.Message
	return status, nil
}

// settle records the end of a task that has stopped, or was deleted from outside.
func settle(ctx context.Context, c container, stopped *task.Process) exit {
	end := killed()
	if stopped != nil {
		end = exit{At: stopped.ExitedAt.AsTime(), Code: int(stopped.ExitStatus), OOMKilled: controllers().oomKilled(c.cgroup(ctx))}
		var signalled time.Time
		end.Signalled = c.slot.get(signalledFile, &signalled) && signalled.Before(end.At)
	}
	if c.dir != "" {
		end.Message = capture.Message(filepath.Join(c.dir, messageFile))
	}
	// Of callers that race, all report the first one's record. Without any, each finds the same.
	_ = c.slot.put(exitFile, end)
	c.slot.get(exitFile, &end)
	return end
}
