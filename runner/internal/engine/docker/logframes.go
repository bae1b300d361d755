package docker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/docker/docker/pkg/stdcopy"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const (
	// maxFrame is far above the 16 KiB at which the daemon cuts lines.
	maxFrame = 4 << 20
	// frameHeader is the size of a message's kind and length.
	frameHeader = 8
)

// logFrame is a line of a container's log, or a piece of one.
type logFrame struct {
	stream engine.Stream
	at     time.Time
	text   []byte // valid until the next frame
}

// logFrames reads the daemon's answer to a request for a log with its stamps. An error ends it.
func logFrames(body io.Reader, terminal bool) iter.Seq2[logFrame, error] {
	return func(yield func(logFrame, error) bool) {
		split := splitMessages
		if terminal {
			split = splitTerminal
		}
		source := &failureKeeper{Reader: body}
		messages := bufio.NewScanner(source)
		messages.Buffer(make([]byte, 64<<10), maxFrame)
		// What is left when a connection breaks is part of a frame, and must not pass for one.
		messages.Split(func(data []byte, atEOF bool) (int, []byte, error) { return split(data, atEOF && source.err == nil) })
		for messages.Scan() {
			f, err := parseMessage(messages.Bytes(), terminal)
			if !yield(f, err) || err != nil {
				return
			}
		}
		if err := messages.Err(); err != nil {
			yield(logFrame{}, err)
		}
	}
}

func parseMessage(message []byte, terminal bool) (logFrame, error) {
	f := logFrame{stream: engine.Stdout}
	if !terminal {
		kind := stdcopy.StdType(message[0])
		if message = message[frameHeader:]; kind == stdcopy.Systemerr {
			return f, fmt.Errorf("reading a log from Docker: %s", bytes.TrimSpace(message))
		}
		if kind == stdcopy.Stderr {
			f.stream = engine.Stderr
		}
	}
	stamp, text, _ := bytes.Cut(message, []byte(" "))
	if f.text = text; f.at.UnmarshalText(stamp) != nil {
		return f, fmt.Errorf("reading a log from Docker: %.200q has no time", message)
	}
	return f, nil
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

// splitMessages splits a log in which each message has a header.
func splitMessages(data []byte, atEOF bool) (int, []byte, error) {
	if len(data) >= frameHeader {
		if end := frameHeader + int(binary.BigEndian.Uint32(data[4:])); end <= len(data) {
			return end, data[:end], nil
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
