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
	buffer []byte // read from the file, and not yet returned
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
	r.offset = info.Size() - size
	_, _ = r.record() // most likely the middle of one; Next reports any error again
	return r
}

// Next returns the next frame, or io.EOF if there is none for now.
func (r *Reader) Next() (Frame, error) {
	for {
		record, err := r.record()
		if err != nil {
			return Frame{}, err
		}
		// A power cut can leave rubbish; what follows it is still good.
		if frame, ok := parseRecord(record); ok {
			return frame, nil
		}
	}
}

func (r *Reader) consumed() int64 { return r.offset - int64(len(r.buffer)) }

func (r *Reader) record() ([]byte, error) {
	for {
		if end := bytes.IndexByte(r.buffer, '\n') + 1; end > 0 {
			record := r.buffer[:end:end]
			r.buffer = r.buffer[end:]
			return record, nil
		}
		if len(r.buffer) > maxRecord {
			r.buffer = nil
		}
		if err := r.fill(); err != nil {
			// A new writer may replace an unfinished record, so read it afresh.
			r.offset, r.buffer = r.consumed(), nil
			return nil, err
		}
	}
}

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

	kept := len(r.buffer)
	buffer := make([]byte, int64(kept)+min(info.Size()-r.offset, MaxFrame))
	copy(buffer, r.buffer)
	n, err := file.ReadAt(buffer[kept:], r.offset)
	if n == 0 {
		return err
	}
	r.buffer, r.offset = buffer[:kept+n], r.offset+int64(n)
	return nil
}
