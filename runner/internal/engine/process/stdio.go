package process

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/logfile"
)

const (
	// partialDelay is how long an unfinished line, such as a progress bar, waits for its end.
	partialDelay = 100 * time.Millisecond
	// drainTicks of partialDelay bound the wait for a stream that some process
	// out of the shim's reach still holds open.
	drainTicks = 20
)

// stdio is a program's three standard files, and the copying of its output to the logs.
type stdio struct {
	child   []*os.File
	input   *os.File // held open and never written, for Container.Stdin
	exited  chan struct{}
	copying errgroup.Group
}

func (c *container) openStdio(prog program) (s *stdio, err error) {
	s = &stdio{child: make([]*os.File, 3), exited: make(chan struct{})}
	if prog.TTY {
		master, terminal, err := pty.Open()
		if err != nil {
			return nil, err
		}
		s.child, s.input = []*os.File{terminal, terminal, terminal}, master
		return s, s.record(master, c.path(string(engine.Stdout)))
	}
	if prog.Stdin {
		s.child[0], s.input, err = os.Pipe()
	} else {
		s.child[0], err = os.Open(os.DevNull)
	}
	if err != nil {
		return nil, err
	}
	for i, stream := range []engine.Stream{engine.Stdout, engine.Stderr} {
		var output *os.File
		if output, s.child[i+1], err = os.Pipe(); err != nil {
			return nil, err
		}
		if err := s.record(output, c.path(string(stream))); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *stdio) record(output io.Reader, path string) error {
	log, err := logfile.Append(path)
	if err != nil {
		return err
	}
	s.copying.Go(func() error {
		copyFrames(&framer{log: log}, readChunks(output, nil), s.exited)
		return log.Close()
	})
	return nil
}

// drain returns once the output of a program that has exited is in the logs.
func (s *stdio) drain() error {
	close(s.exited)
	err := s.copying.Wait()
	if s.input != nil {
		err = errors.Join(err, s.input.Close())
	}
	return err
}

// readChunks reads r until it ends, or done is closed.
func readChunks(r io.Reader, done <-chan struct{}) <-chan []byte {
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
	log     *logfile.Writer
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
	_ = f.log.Write(time.Unix(0, f.last), f.partial)
	f.partial = f.partial[:0]
}
