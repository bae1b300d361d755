package logfile

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// Reader reads a file that may still grow, or not exist yet. It keeps nothing
// open between calls, so thousands can be in use at once.
type Reader struct {
	path   string
	offset int64  // of the end of buffer
	buffer []byte // whole records, read from the file and not yet returned
	midway bool   // offset is within a record, which is to be dropped
}

// NewReader reads the file from its start.
func NewReader(path string) *Reader { return &Reader{path: path} }

// NewTailReader reads only about the last size bytes of the file.
func NewTailReader(path string, size int64) *Reader {
	r := NewReader(path)
	info, err := os.Stat(path)
	if err != nil || info.Size() <= size {
		return r
	}
	r.offset, r.midway = info.Size()-size-1, true
	return r
}

// Next returns the next frame, or io.EOF if there is none for now.
func (r *Reader) Next() (Frame, error) {
	for {
		if len(r.buffer) == 0 {
			if err := r.fill(); err != nil {
				return Frame{}, err
			}
		}
		end := bytes.IndexByte(r.buffer, '\n') + 1
		// A power cut can leave rubbish; what follows it is still good.
		frame, ok := parseRecord(r.buffer[:end:end])
		ok = ok && !r.midway
		r.buffer, r.midway = r.buffer[end:], false
		if ok {
			return frame, nil
		}
	}
}

// fill reads whole records. It never moves past an unfinished one, which a new
// writer may replace.
func (r *Reader) fill() error {
	info, err := os.Stat(r.path)
	if errors.Is(err, os.ErrNotExist) || err == nil && info.Size() <= r.offset {
		return io.EOF
	}
	if err != nil {
		return err
	}
	file, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer file.Close()

	buffer := make([]byte, min(info.Size()-r.offset, maxRecord))
	for at := r.offset; ; at += int64(len(buffer)) {
		n, err := file.ReadAt(buffer, at)
		if end := bytes.LastIndexByte(buffer[:n], '\n') + 1; end > 0 {
			r.midway = r.midway || at > r.offset // too long to be a record
			r.buffer, r.offset = buffer[:end], at+int64(end)
			return nil
		}
		if err != nil {
			return err
		}
		if len(buffer) < maxRecord {
			return io.EOF
		}
	}
}
