package process

import (
	"errors"
	"io"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/capture"
	"github.com/tfrun/tfrun/runner/internal/logfile"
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
	log, err := logfile.AppendBounded(path, 0)
	if err != nil {
		return err
	}
	s.copying.Go(func() error { return capture.Record(log, output, s.exited) })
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
