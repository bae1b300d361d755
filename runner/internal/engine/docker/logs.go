package docker

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Logs follows a container's log to its end. The daemon decodes the whole of it
// for each request, so the streams share one.
func (e *Engine) Logs(ctx context.Context, name string, sinks ...engine.Sink) error {
	found, err := e.inspect(ctx, name)
	if err != nil {
		return err
	}
	log := logReader{engine: e, id: found.ID, terminal: found.Config.Tty}
	for _, sink := range sinks {
		log.cursors = append(log.cursors, &cursor{Sink: sink})
	}
	switch status(found).State {
	case engine.Created:
		return fmt.Errorf("%s has no log, since it has not started", name)
	case engine.Running:
		if err := log.read(ctx, true); err != nil {
			return err
		}
		if found, err = e.inspect(ctx, found.ID); err != nil {
			return err
		}
		if found.State.Running {
			return fmt.Errorf("%w: the log of %s ended while it runs", engine.ErrUnreachable, name)
		}
		// The daemon may end a follower at the exit without sending the last lines.
		if log.sawTheEnd(ctx) {
			return nil
		}
	case engine.Exited:
	}
	return log.read(ctx, false)
}

// logReader delivers each frame of a log once, over several requests.
type logReader struct {
	engine   *Engine
	id       string
	terminal bool
	cursors  []*cursor
	latest   logFrame // the last that the daemon sent
}

// read asks for the log from where the stream that is furthest behind left off.
func (l *logReader) read(ctx context.Context, follow bool) error {
	options := container.LogsOptions{Follow: follow}
	since := slices.MinFunc(l.cursors, func(a, b *cursor) int { return a.Since.Compare(b.Since) }).Since
	if since.Unix() > 0 {
		options.Since = fmt.Sprintf("%d.%09d", since.Unix(), since.Nanosecond())
	}
	for _, c := range l.cursors {
		c.rewind()
	}
	return l.request(ctx, options, func(f logFrame) error {
		l.latest = logFrame{f.stream, f.at, append(l.latest.text[:0], f.text...)}
		for _, c := range l.cursors {
			if c.Stream == f.stream {
				return c.take(f.at, f.text)
			}
		}
		return nil
	})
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

// cursor is how far a sink has come. Its Since is the newest stamp delivered.
type cursor struct {
	engine.Sink
	atSince int // how many frames bore that stamp: a long line's pieces share one

	// These two are about the answer that is being read.
	reached bool // it has come as far as Since
	repeats int  // how many of its frames with that stamp are still old ones
}

func (c *cursor) rewind() { c.reached, c.repeats = false, c.atSince }

// take passes a frame on, unless the sink has had it or didn't ask for it.
func (c *cursor) take(at time.Time, text []byte) error {
	// Once there, an older stamp means that the clock was set back.
	if c.reached = c.reached || !at.Before(c.Since); !c.reached {
		return nil
	}
	switch {
	case at.After(c.Since):
		c.Since, c.atSince, c.repeats = at, 1, 0
	case c.repeats > 0:
		c.repeats--
		return nil
	default:
		c.atSince++
	}
	return c.Emit(c.Since, text)
}
