package docker

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/capture"
)

// jsonLog is the daemon's own file of a container's log. It holds the frames
// that the API gives, which costs the daemon three times as much to send as to store.
type jsonLog struct {
	file   *os.File
	lines  *bufio.Reader
	offset int64  // of what lines gives next
	part   []byte // the start of a line whose end is yet to be read
	text   []byte
}

// openJSONLog gives nil unless this process may read the file: as root, or as a rootless daemon's user.
func (e *Engine) openJSONLog(c container.InspectResponse) *jsonLog {
	// Podman's file has another name and format.
	if !e.endpoint.local() || filepath.Base(c.LogPath) != c.ID+"-json.log" {
		return nil
	}
	file, err := os.Open(c.LogPath)
	if err != nil {
		return nil
	}
	return &jsonLog{file: file, lines: bufio.NewReaderSize(file, 32<<10)}
}

// followJSONLog reads the file until the container has exited.
func (e *Engine) followJSONLog(ctx context.Context, log *jsonLog, c container.InspectResponse, each func(logFrame) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	exit := e.exitOf(ctx, c)
	pace := capture.NewPace(c.LogPath)
	defer pace.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-exit:
			// The daemon has closed the file by the time that it reports an exit.
			return cmp.Or(log.drain(ctx, each), err)
		case <-pace.Next():
		}
		err := log.drain(ctx, func(f logFrame) error {
			pace.Quicken()
			return each(f)
		})
		if err != nil {
			return err
		}
	}
}

// drain passes on the frames that have been added since its last call.
func (l *jsonLog) drain(ctx context.Context, each func(logFrame) error) error {
	if err := l.rewindIfEmptied(); err != nil {
		return err
	}
	for ctx.Err() == nil {
		line, err := l.lines.ReadSlice('\n')
		if l.offset += int64(len(line)); err != nil || len(l.part) > 0 {
			if len(l.part) > maxFrame { // a power cut can leave a stretch of rubbish
				l.part = l.part[:0]
			}
			l.part = append(l.part, line...)
			line = l.part
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		l.part = l.part[:0]
		if f, ok := l.parse(line); ok {
			if err := each(f); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// rewindIfEmptied copes with logrotate, and with people who free a disk by hand.
func (l *jsonLog) rewindIfEmptied() error {
	info, err := l.file.Stat()
	if err != nil || info.Size() >= l.offset {
		return err
	}
	l.offset, err = l.file.Seek(0, io.SeekStart)
	l.part = l.part[:0]
	return err
}

// recordStart can't be inside a record's text, where quotes are escaped.
var recordStart = []byte(`{"log":"`)

func (l *jsonLog) parse(line []byte) (logFrame, bool) {
	if f, ok := l.parsePlain(line); ok {
		return f, true
	}
	if f, ok := parseRecord(line); ok {
		return f, true
	}
	// A full disk cuts a record short, and the next one then shares its line.
	return parseRecord(line[max(bytes.LastIndex(line, recordStart), 0):])
}

func parseRecord(line []byte) (logFrame, bool) {
	var record struct {
		Log    string
		Stream engine.Stream
		Time   time.Time
	}
	err := json.Unmarshal(line, &record)
	return logFrame{record.Stream, record.Time, []byte(record.Log)}, err == nil
}

// parsePlain is a quicker parseRecord for a whole line of text with nothing escaped.
func (l *jsonLog) parsePlain(line []byte) (f logFrame, ok bool) {
	rest, ok := bytes.CutPrefix(line, recordStart)
	end := bytes.IndexByte(rest, '\\')
	if !ok || end < 0 || bytes.IndexByte(rest, '"') < end {
		return f, false
	}
	stamp, ok := bytes.CutPrefix(rest[end:], []byte(`\n","stream":"stdout","time":"`))
	if f.stream = engine.Stdout; !ok {
		stamp, ok = bytes.CutPrefix(rest[end:], []byte(`\n","stream":"stderr","time":"`))
		f.stream = engine.Stderr
	}
	l.text = append(append(l.text[:0], rest[:end]...), '\n')
	f.text = l.text
	return f, ok && f.at.UnmarshalText(bytes.TrimSuffix(stamp, []byte("\"}\n"))) == nil
}
