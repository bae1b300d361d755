//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/capture"
	"github.com/tfrun/tfrun/runner/internal/logfile"
)

// containerd's shim copies each stream to a FIFO of its name in the container's
// slot. A logger copies that to a log of the same name on disk, and then deletes
// the FIFO. So a FIFO with no logger means that the logger was killed.
var streams = []string{string(engine.Stdout), string(engine.Stderr)}

// openStdio names the FIFOs in the request, and starts their logger. Until
// release, the streams don't read as ended for want of a writer.
func (c container) openStdio(request *tasks.CreateTaskRequest, stdin bool) (release func(), err error) {
	request.Stdout, request.Stderr = c.slot.path(streams[0]), c.slot.path(streams[1])
	if stdin {
		// The shim holds it open, and nothing is ever written.
		request.Stdin = c.slot.path("stdin")
		err = makeFIFO(request.Stdin)
	}
	var writers []*os.File
	for _, stream := range streams {
		err = errors.Join(err, makeFIFO(c.slot.path(stream)))
		writer, openErr := os.OpenFile(c.slot.path(stream), os.O_RDWR, 0)
		writers, err = append(writers, writer), errors.Join(err, openErr)
	}
	if err == nil {
		err = c.startLogger()
	}
	if err != nil {
		closeAll(writers)
	}
	return func() { closeAll(writers) }, err
}

// startLogger does nothing if all output has been logged.
func (c container) startLogger() error {
	var fifos []*os.File
	var logs []string
	defer func() { closeAll(fifos) }()
	for _, stream := range streams {
		fifo, err := os.OpenFile(c.slot.path(stream), os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err == nil {
			fifos, logs = append(fifos, fifo), append(logs, filepath.Join(c.dir, stream))
		} else if ignoreAbsent(err) != nil {
			return err
		}
	}
	if fifos == nil {
		return nil
	}
	return c.slot.startHelper(loggerHelper, fifos, logs)
}

func runLogger(s slot, fifos []*os.File, logs []string) error {
	var copies errgroup.Group
	for i, fifo := range fifos {
		copies.Go(func() error {
			defer os.Remove(s.path(filepath.Base(logs[i])))
			log, err := logfile.AppendBounded(logs[i], 0)
			if err != nil {
				_, _ = io.Copy(io.Discard, fifo) // so that the program doesn't block
				return err
			}
			return capture.Record(log, fifo, nil)
		})
	}
	return copies.Wait()
}

// Logs follows the files that the logger writes.
func (h *handle) Logs(ctx context.Context, name string, sinks ...engine.Sink) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	c, err := h.container(ctx, name)
	if err != nil {
		return err
	}
	if c.dir == "" {
		return fmt.Errorf("tfrun did not start %s, and has no log of it: %w", name, engine.ErrNotFound)
	}
	ended := func() (bool, error) { return h.logEnded(ctx, c) }
	if err := capture.Follow(ctx, c.dir, ended, sinks, string(c.slot)); err != nil {
		return err
	}
	// A removal meanwhile would also read as the log's end.
	_, err = h.container(ctx, name)
	return err
}

// logEnded also replaces a logger that was killed, without which the program would block.
func (h *handle) logEnded(ctx context.Context, c container) (bool, error) {
	if c.slot.helperRuns() {
		return false, nil
	}
	if c.slot.has(startedFile) && (c.slot.has(streams[0]) || c.slot.has(streams[1])) {
		lock, err := c.slot.lock()
		if err != nil {
			return false, err
		}
		defer lock.Close()
		if c.slot.helperRuns() {
			return false, nil
		}
		return false, c.startLogger()
	}
	status, err := h.status(ctx, c, nil)
	// It may have started, and exited, since the first look.
	return status.State == engine.Exited && !c.slot.helperRuns(), err
}
