package runner

import (
	"container/heap"
	"context"
	"errors"
	"io"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/logfile"
	"github.com/tfrun/tfrun/runner/internal/statedir"
	"github.com/tfrun/tfrun/store"
)

// Output is a piece of what a container printed: a line, or part of one.
type Output struct {
	// Source is like worker-1, or worker-1/NAME for a container other than the main one.
	Source  string
	Attempt int
	Stderr  bool
	Time    time.Time
	// Text ends with a newline where the line does. It is valid only during the call.
	Text []byte
}

// Sources lists every Output.Source that a run can have.
func (r *Runner) Sources(id string) ([]string, error) {
	run, err := r.load(id)
	if err != nil {
		return nil, err
	}
	var sources []string
	for _, replica := range run.Replicas {
		for _, c := range run.containerSpecs(&replica) {
			sources = append(sources, run.source(&replica, c.Name))
		}
	}
	return sources, nil
}

func (run stored) source(replica *store.Replica, container string) string {
	if container == run.setup.Job.MainContainer() {
		return replica.Name()
	}
	return replica.Name() + "/" + container
}

// Tail passes on the end of what a filter picks: at least its last few hundred ordinary lines.
func (r *Runner) Tail(ctx context.Context, id string, filter Filter, output func(Output)) error {
	run, err := r.load(id)
	if err != nil {
		return err
	}
	return r.tail(ctx, run, filter, output)
}

func (r *Runner) tail(ctx context.Context, run stored, filter Filter, output func(Output)) error {
	logs, err := newLogMerger(r.home.Dir, run, filter, false)
	if err != nil {
		return err
	}
	logs.open = func(path string) *logfile.Reader { return logfile.NewTailReader(path, 2*logfile.MaxFrame) }
	logs.add(run)
	return logs.drain(ctx, time.Time{}, output)
}

// logsUntil is the bound for reading a run's logs now: none once it has
// finished, and otherwise a margin for an engine whose clock is a little ahead.
func (run stored) logsUntil() time.Time {
	if run.Run.Finished {
		return time.Time{}
	}
	return time.Now().Add(2 * time.Second)
}

// logMerger reads many log files as one, in the order of time.
type logMerger struct {
	dir     statedir.Dir
	filter  Filter
	open    func(path string) *logfile.Reader
	known   map[engine.ID]bool
	streams []*logStream
}

type logStream struct {
	reader *logfile.Reader
	next   Output
}

// newLogMerger checks the filter. An attempt that hasn't begun is an error, unless one will wait for it.
func newLogMerger(dir statedir.Dir, run stored, filter Filter, wait bool) (*logMerger, error) {
	replicas := run.Replicas
	if filter.Replica != "" {
		replica, err := run.replica(filter.Replica)
		if err != nil {
			return nil, err
		}
		filter.Replica, replicas = replica.Name(), []store.Replica{*replica}
	}
	if filter.Replica != "" || filter.Container != "" {
		var err error
		if filter.Container, err = run.container(filter.Container, replicas...); err != nil {
			return nil, err
		}
	}
	m := &logMerger{dir: dir, filter: filter, open: logfile.NewReader, known: map[engine.ID]bool{}}

	latest := 0
	for _, replica := range replicas {
		for _, a := range replica.Attempts {
			if m.picks(&a) {
				latest = max(latest, a.Number)
			}
		}
	}
	if filter.Attempt > latest && (!wait || run.Run.Finished) {
		return nil, badInput("--attempt: there is no attempt %d; the count so far is %d", filter.Attempt, latest)
	}
	return m, nil
}

func (m *logMerger) picks(a *store.Attempt) bool {
	return a.Started() && a.Container != engine.Holder && (m.filter.Container == "" || a.Container == m.filter.Container)
}

// add takes up the attempts that have started since the last call.
func (m *logMerger) add(run stored) {
	for i := range run.Replicas {
		replica := &run.Replicas[i]
		if m.filter.Replica != "" && replica.Name() != m.filter.Replica {
			continue
		}
		for _, a := range replica.Attempts {
			id := lifecycle.AttemptID(run.Run.ID, replica, &a)
			if m.known[id] || !m.picks(&a) || m.filter.Attempt != 0 && a.Number != m.filter.Attempt {
				continue
			}
			m.known[id] = true
			for _, stream := range []engine.Stream{engine.Stdout, engine.Stderr} {
				m.streams = append(m.streams, &logStream{
					reader: m.open(m.dir.Log(id, stream)),
					next:   Output{Source: run.source(replica, a.Container), Attempt: a.Number, Stderr: stream == engine.Stderr},
				})
			}
		}
	}
}

// drain passes on what the files hold, up to a time if that isn't zero. A live
// run needs the bound, or one chatty replica could hide the others for ever.
func (m *logMerger) drain(ctx context.Context, until time.Time, emit func(Output)) error {
	var ready streamHeap
	for _, s := range m.streams {
		if err := s.fill(); err != nil {
			return err
		}
		if s.next.Text != nil {
			heap.Push(&ready, s)
		}
	}
	for len(ready) > 0 && ctx.Err() == nil {
		s := ready[0]
		emit(s.next)
		if s.next.Text = nil; !until.IsZero() && s.next.Time.After(until) {
			break
		}
		if err := s.fill(); err != nil {
			return err
		}
		if s.next.Text == nil {
			heap.Pop(&ready)
		} else {
			heap.Fix(&ready, 0)
		}
	}
	return ctx.Err()
}

// fill reads the next frame, if there is one and none is waiting.
func (s *logStream) fill() error {
	if s.next.Text != nil {
		return nil
	}
	frame, err := s.reader.Next()
	if errors.Is(err, io.EOF) {
		return nil
	}
	s.next.Time, s.next.Text = frame.Time, frame.Text
	return err
}

// streamHeap has the stream with the oldest frame on top.
type streamHeap []*logStream

func (h streamHeap) Len() int           { return len(h) }
func (h streamHeap) Less(i, j int) bool { return h[i].next.Time.Before(h[j].next.Time) }
func (h streamHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *streamHeap) Push(s any)        { *h = append(*h, s.(*logStream)) }

func (h *streamHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
