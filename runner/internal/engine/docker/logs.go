package docker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// maxFrame is far above the 16 KiB at which the daemon cuts lines.
const maxFrame = 4 << 20

// Logs follows one stream of a container to its end.
func (e *Engine) Logs(ctx context.Context, name string, stream engine.Stream, since time.Time, emit func(time.Time, []byte) error) error {
	found, err := e.inspect(ctx, name)
	if err != nil {
		return err
	}
	log := logReader{engine: e, id: found.ID, stream: stream, terminal: found.Config.Tty, emit: emit, last: since}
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
	case engine.Exited:
	}
	// The daemon may end a follower at the exit without sending the last lines.
	return log.read(ctx, false)
}

// logReader delivers each frame of a stream once, over several requests.
type logReader struct {
	engine   *Engine
	id       string
	stream   engine.Stream
	terminal bool
	emit     func(time.Time, []byte) error

	last   time.Time // the newest stamp delivered
	atLast int       // how many frames bore it: a long line's pieces share one
}

func (l *logReader) read(ctx context.Context, follow bool) error {
	options := container.LogsOptions{
		ShowStdout: l.stream == engine.Stdout, ShowStderr: l.stream == engine.Stderr,
		Timestamps: true, Follow: follow,
	}
	if l.last.Unix() > 0 {
		options.Since = fmt.Sprintf("%d.%09d", l.last.Unix(), l.last.Nanosecond())
	}
	body, err := l.engine.openStream(ctx, func(ctx context.Context) (io.ReadCloser, error) {
		return l.engine.api.ContainerLogs(ctx, l.id, options)
	})
	if err != nil {
		return markNotFound(err, "container "+l.id)
	}
	defer func() { _ = body.Close() }()

	source := &failureKeeper{Reader: body}
	split := splitFrames
	if l.terminal {
		split = splitTerminal
	}
	frames := bufio.NewScanner(source)
	frames.Buffer(make([]byte, 64<<10), maxFrame)
	// What is left when a connection breaks is part of a frame, and must not pass for one.
	frames.Split(func(data []byte, atEOF bool) (int, []byte, error) { return split(data, atEOF && source.err == nil) })
	for repeats := l.atLast; frames.Scan(); {
		stamp, frame, _ := bytes.Cut(frames.Bytes(), []byte(" "))
		var at time.Time
		if at.UnmarshalText(stamp) != nil {
			return fmt.Errorf("reading a log from Docker: %.200q has no time", frames.Bytes())
		}
		switch {
		case at.After(l.last):
			l.last, l.atLast, repeats = at, 1, 0
		case at.Before(l.last): // the clock was set back
		case repeats > 0:
			repeats--
			continue
		default:
			l.atLast++
		}
		if err := l.emit(l.last, frame); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return l.engine.explain(frames.Err())
}

// failureKeeper remembers a read error other than EOF.
type failureKeeper struct {
	io.Reader
	err error
}

func (r *failureKeeper) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// splitFrames splits a log in which each message has a header with its kind and length.
func splitFrames(data []byte, atEOF bool) (int, []byte, error) {
	const header = 8
	if len(data) >= header {
		if end := header + int(binary.BigEndian.Uint32(data[4:])); end <= len(data) {
			if stdcopy.StdType(data[0]) == stdcopy.Systemerr {
				return 0, nil, fmt.Errorf("reading a log from Docker: %s", bytes.TrimSpace(data[header:end]))
			}
			return end, data[header:end], nil
		}
	}
	if atEOF && len(data) > 0 {
		return 0, nil, io.ErrUnexpectedEOF
	}
	return 0, nil, nil
}

// splitTerminal splits a terminal's log, which has no headers. A message ends
// with its line, or where the next piece of a long line repeats the stamp.
func splitTerminal(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexByte(data, '\n') + 1
	line := data
	if end > 0 {
		line = data[:end]
	} else if atEOF {
		end = len(data)
	}
	if stamp := bytes.IndexByte(line, ' ') + 1; stamp > 0 {
		if next := bytes.Index(line[stamp:], line[:stamp]); next >= 0 {
			end = stamp + next
		}
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}
