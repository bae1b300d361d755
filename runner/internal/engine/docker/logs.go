package docker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// podmanRuntime is what Podman calls the runtime of every container.
const podmanRuntime = "oci"

// Logs follows a container's log to its end.
func (e *Engine) Logs(ctx context.Context, name string, sinks ...engine.Sink) error {
	found, err := e.inspect(ctx, name)
	if err != nil {
		return err
	}
	if status(found).State == engine.Created {
		return fmt.Errorf("%s has no log, since it has not started", name)
	}
	cursors := newCursors(sinks)
	if log := e.openJSONLog(found); log != nil {
		defer log.file.Close()
		return e.followJSONLog(ctx, log, found, cursors.take)
	}

	log := logReader{engine: e, id: found.ID, terminal: found.Config.Tty, cursors: cursors}
	if found.HostConfig.Runtime == podmanRuntime {
		return log.poll(ctx, found)
	}
	if found.State.Running {
		if err := log.read(ctx, true); err != nil {
			return err
		}
		// The daemon may end a follower at the exit without sending the last lines.
		if err := e.confirmExit(ctx, found.ID); err != nil || log.sawTheEnd(ctx) {
			return err
		}
	}
	return log.read(ctx, false)
}

// exitOf yields nil once a container has exited, or the reason why that can't be known.
func (e *Engine) exitOf(ctx context.Context, c container.InspectResponse) <-chan error {
	exit := make(chan error, 1)
	if c.State.Running {
		go func() { exit <- e.explain(e.awaitExit(ctx, c.ID)) }()
	} else {
		exit <- nil
	}
	return exit
}

func (e *Engine) awaitExit(ctx context.Context, id string) error {
	exited, failed := e.api.ContainerWait(ctx, id, container.WaitConditionNotRunning)
	select {
	case <-exited:
	case err := <-failed:
		if !errors.Is(err, io.EOF) {
			return markNotFound(err, "container "+id)
		}
	}
	return e.confirmExit(ctx, id)
}

// confirmExit is for an answer that ended as it does at an exit, which it also does when the daemon stops.
func (e *Engine) confirmExit(ctx context.Context, id string) error {
	found, err := e.inspect(ctx, id)
	if err == nil && found.State.Running {
		return fmt.Errorf("%w: the log of %s ended while it runs", engine.ErrUnreachable, status(found).Name)
	}
	return err
}

// logReader reads a log through the API. The daemon decodes the whole of it for each request, so the streams share one.
type logReader struct {
	engine   *Engine
	id       string
	terminal bool
	cursors  cursors
	latest   logFrame // the last that the daemon sent
}

func (l *logReader) read(ctx context.Context, follow bool) error {
	options := container.LogsOptions{Follow: follow}
	if since := l.cursors.rewind(); since.Unix() > 0 {
		options.Since = fmt.Sprintf("%d.%09d", since.Unix(), since.Nanosecond())
	}
	return l.request(ctx, options, func(f logFrame) error {
		l.latest = logFrame{f.stream, f.at, append(l.latest.text[:0], f.text...)}
		return l.cursors.take(f)
	})
}

// poll reads the log again and again until the exit. It is for Podman, which
// drops lines at random from a follower that is behind at that moment.
func (l *logReader) poll(ctx context.Context, c container.InspectResponse) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	exit := l.engine.exitOf(ctx, c)
	var took time.Duration
	for {
		select {
		case err := <-exit:
			return cmp.Or(l.read(ctx, false), err)
		case <-time.After(250*time.Millisecond + 4*took): // a long log must not keep the daemon busy
		}
		began := time.Now()
		if err := l.read(ctx, false); err != nil {
			return err
		}
		took = time.Since(began)
	}
}

// sawTheEnd checks the latest frame against the log's last one, which the daemon finds without decoding the rest.
func (l *logReader) sawTheEnd(ctx context.Context) (same bool) {
	// The pieces of a long line can be all alike, but for the last.
	if !bytes.HasSuffix(l.latest.text, []byte("\n")) {
		return false
	}
	err := l.request(ctx, container.LogsOptions{Tail: "1"}, func(f logFrame) error {
		same = f.stream == l.latest.stream && f.at.Equal(l.latest.at) && bytes.Equal(f.text, l.latest.text)
		return nil
	})
	return same && err == nil
}

func (l *logReader) request(ctx context.Context, options container.LogsOptions, each func(logFrame) error) error {
	options.ShowStdout, options.ShowStderr, options.Timestamps = true, true, true
	body, err := l.engine.openStream(ctx, func(ctx context.Context) (io.ReadCloser, error) {
		return l.engine.api.ContainerLogs(ctx, l.id, options)
	})
	if err != nil {
		return markNotFound(err, "container "+l.id)
	}
	defer func() { _ = body.Close() }()

	for f, err := range logFrames(body, l.terminal) {
		if err != nil {
			if ctx.Err() != nil {
				break
			}
			return l.engine.explain(err)
		}
		if err := each(f); err != nil {
			return err
		}
	}
	return ctx.Err()
}
