package logfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	flushDelay = 10 * time.Millisecond
	flushSize  = 64 << 10
)

// Writer appends frames to a file. They reach it within moments, unasked.
type Writer struct {
	mu      sync.Mutex
	path    string
	file    *os.File // nil until there is something to write
	pending []byte
	err     error

	last      time.Time
	lastCount int
}

// Append opens a file to add to, and drops a record that a crash cut short.
// A stream that stays silent leaves no file.
func Append(path string) (*Writer, error) {
	w := &Writer{path: path}
	reader := NewReader(path)
	for {
		frame, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		w.count(frame.Time)
	}
	if err := os.Truncate(path, reader.offset); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return w, nil
}

// Last gives the newest stamp, and how many frames bear it.
func (w *Writer) Last() (time.Time, int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last, w.lastCount
}

// Write adds a frame, as several if it is longer than MaxFrame. Only its last
// byte may be a newline. After an error, every later call fails too.
func (w *Writer) Write(at time.Time, text []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.pending) == 0 {
		time.AfterFunc(flushDelay, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.flush()
		})
	}
	for part := range slices.Chunk(text, MaxFrame) {
		w.pending = appendRecord(w.pending, at, part)
		w.count(at)
	}
	if len(w.pending) >= flushSize {
		w.flush()
	}
	return w.err
}

// Close writes what is pending, and reports any error so far.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flush()
	if w.file == nil {
		return w.err
	}
	return errors.Join(w.err, w.file.Close())
}

func (w *Writer) count(at time.Time) {
	if !at.Equal(w.last) {
		w.last, w.lastCount = at, 0
	}
	w.lastCount++
}

func (w *Writer) flush() {
	if w.err == nil && len(w.pending) > 0 {
		w.err = w.writePending()
	}
	w.pending = w.pending[:0]
}

func (w *Writer) writePending() (err error) {
	if w.file == nil {
		if err := os.MkdirAll(filepath.Dir(w.path), 0o700); err != nil {
			return err
		}
		if w.file, err = os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return err
		}
	}
	_, err = w.file.Write(w.pending)
	return err
}
