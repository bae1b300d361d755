package logfile

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/docker/go-units"
)

const (
	// keptTail is how much of the end of an overlong log is kept: that is where a traceback is.
	keptTail = 1 << 20
	// retryPause is the time between tries of a disk that was full.
	retryPause = time.Second
)

// Bounded is a Writer that drops output rather than fail, or grow past a limit,
// and says so in the log itself. It is not safe for concurrent use.
type Bounded struct {
	path  string
	limit int64
	file  *Writer // nil while the disk refuses
	size  int64

	last      time.Time
	lastCount int
	midLine   bool

	// dropping is set once the limit has been reached.
	dropping bool
	// tail is the newest of what isn't stored, and dropped counts the bytes before it.
	tail     []Frame
	tailSize int
	dropped  int64
	failure  error
	failedAt time.Time
}

// AppendBounded is Append for a file of about limit bytes at most. Zero is no limit.
func AppendBounded(path string, limit int64) (*Bounded, error) {
	file, err := Append(path)
	if err != nil {
		return nil, err
	}
	b := &Bounded{path: path, limit: limit, file: file}
	b.last, b.lastCount = file.Last()
	if info, err := os.Stat(path); err == nil {
		b.size = info.Size()
	}
	b.dropping = b.full()
	return b, nil
}

// Last gives the newest stamp, and how many frames bear it, stored or not.
func (b *Bounded) Last() (time.Time, int) { return b.last, b.lastCount }

// Write adds a frame of at most MaxFrame bytes, or sets it aside.
func (b *Bounded) Write(at time.Time, text []byte) {
	if !at.Equal(b.last) {
		b.last, b.lastCount = at, 0
	}
	b.lastCount++

	if b.file == nil && time.Since(b.failedAt) >= retryPause && !b.dropping {
		b.writeTail()
	}
	if b.file != nil && b.full() && !b.dropping {
		b.dropping = true
		b.remark(at, fmt.Sprintf("this log has reached its limit of %s; only its end will be added", units.BytesSize(float64(b.limit))))
	}
	if b.file != nil && !b.dropping {
		b.store(at, text)
		return
	}
	b.tail, b.tailSize = append(b.tail, Frame{at, bytes.Clone(text)}), b.tailSize+len(text)+recordOverhead
	for b.tailSize > keptTail {
		oldest := len(b.tail[0].Text)
		b.tail[0] = Frame{}
		b.tail, b.tailSize, b.dropped = b.tail[1:], b.tailSize-oldest-recordOverhead, b.dropped+int64(oldest)
	}
}

// Close adds the end of what was set aside. Its error says that some output is lost.
func (b *Bounded) Close() error {
	b.writeTail()
	if b.file != nil {
		if err := b.file.Close(); err != nil {
			return err
		}
	}
	if b.failure == nil && b.dropping {
		return fmt.Errorf("it is over the limit of %s, so its middle was dropped", units.BytesSize(float64(b.limit)))
	}
	return b.failure
}

// recordOverhead is what a frame takes in the file beside its text.
const recordOverhead = len("1767225600000000000 F ")

func (b *Bounded) full() bool { return b.limit > 0 && b.size >= b.limit }

func (b *Bounded) store(at time.Time, text []byte) {
	if b.file == nil {
		return
	}
	b.size, b.midLine = b.size+int64(len(text)+recordOverhead), !bytes.HasSuffix(text, []byte("\n"))
	if err := b.file.Write(at, text); err != nil {
		_ = b.file.Close() // it repeats the error
		b.file, b.failure, b.failedAt = nil, err, time.Now()
	}
}

func (b *Bounded) remark(at time.Time, text string) {
	if b.midLine {
		b.store(at, []byte("\n"))
	}
	b.store(at, []byte("[tfrun: "+text+"]\n"))
}

// writeTail stores what was set aside, after a line about what came before it.
func (b *Bounded) writeTail() {
	at := b.last
	if len(b.tail) > 0 {
		at = b.tail[0].Time
	}
	if b.file == nil {
		var err error
		if b.file, err = Append(b.path); err != nil {
			b.failedAt = time.Now()
			return
		}
		b.remark(at, fmt.Sprintf("output was dropped here: %v", b.failure))
	} else if b.dropped > 0 {
		b.remark(at, fmt.Sprintf("%s of output were dropped here", units.BytesSize(float64(b.dropped))))
	}
	for _, frame := range b.tail {
		b.store(frame.Time, frame.Text)
	}
	if b.file != nil {
		b.tail, b.tailSize, b.dropped = nil, 0, 0
	}
}
