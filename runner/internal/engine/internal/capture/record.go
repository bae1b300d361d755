// Package capture keeps a program's output in a log file, follows that file,
// and reads the program's termination message.
package capture

import (
	"bytes"
	"io"
	"time"

	"github.com/tfrun/tfrun/runner/internal/logfile"
)

const (
	// partialDelay is how long an unfinished line, such as a progress bar, waits for its end.
	partialDelay = 100 * time.Millisecond
	// drainTicks of partialDelay bound the wait for a stream that some process
	// out of reach still holds open.
	drainTicks = 20
)

// Record adds a stream to a log until it ends, or until shortly after exited is closed.
func Record(log *logfile.Bounded, output io.Reader, exited <-chan struct{}) error {
	copyFrames(&framer{log: log}, Chunks(output, nil), exited)
	return log.Close()
}

// Chunks reads r until it ends, or done is closed.
func Chunks(r io.Reader, done <-chan struct{}) <-chan []byte {
	chunks := make(chan []byte)
	go func() {
		defer close(chunks)
		buffer := make([]byte, logfile.MaxFrame)
		for {
			n, err := r.Read(buffer)
			select {
			case chunks <- bytes.Clone(buffer[:n]):
			case <-done:
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return chunks
}

func copyFrames(f *framer, chunks <-chan []byte, exited <-chan struct{}) {
	defer f.flush()
	var overdue, draining <-chan time.Time
	// Ticks are counted, not time, so that a stalled machine loses no output.
	for ticks := 0; ticks < drainTicks; {
		select {
		case chunk, open := <-chunks:
			if !open {
				return
			}
			if f.add(chunk) {
				overdue = time.After(partialDelay)
			}
		case <-overdue:
			f.flush()
		case <-exited:
			exited, draining = nil, time.Tick(partialDelay)
		case <-draining:
			ticks++
		}
	}
}

// framer cuts output into frames with rising stamps.
type framer struct {
	log     *logfile.Bounded
	partial []byte
	last    int64
}

// add reports whether the chunk began a line and left it unfinished.
func (f *framer) add(chunk []byte) (began bool) {
	for line := range bytes.Lines(chunk) {
		began = len(f.partial) == 0
		f.partial = append(f.partial, line...)
		if line[len(line)-1] == '\n' || len(f.partial) >= logfile.MaxFrame {
			f.flush()
		}
	}
	return began && len(f.partial) > 0
}

func (f *framer) flush() {
	if len(f.partial) == 0 {
		return
	}
	f.last = max(f.last+1, time.Now().UnixNano())
	// On a full disk the output is still read, so the program doesn't block. Close reports the error.
	f.log.Write(time.Unix(0, f.last), f.partial)
	f.partial = f.partial[:0]
}
