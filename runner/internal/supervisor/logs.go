package supervisor

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/logfile"
	"github.com/tfrun/tfrun/store"
)

const (
	// logLimit is for each stream of each attempt.
	logLimit      = 1 << 30
	logRetryPause = 250 * time.Millisecond
	// logRetries bounds failures in a row, other than an engine that is away.
	logRetries = 8
)

// followLogs begins to store the output of each started container that isn't followed yet.
func (s *supervisor) followLogs(ctx context.Context, snapshots map[string]engine.Snapshot) {
	started := map[string]engine.Status{}
	for _, snapshot := range snapshots {
		for _, c := range snapshot.Containers {
			if c.State != engine.Created && !s.followed[c.Name] {
				started[c.Name] = c
			}
		}
	}
	for id, a := range s.attempts {
		if c, found := started[id.Name()]; found && a.State != store.AttemptAbandoned {
			s.followed[c.Name] = true
			go s.storeLogs(ctx, s.machineOf(id).Engine, id, c.StartError == "" && id.Container != engine.Holder)
		}
	}
}

// attempts visits every attempt of the run.
func (s *supervisor) attempts(yield func(engine.ID, *store.Attempt) bool) {
	for i := range s.record.Replicas {
		r := &s.record.Replicas[i]
		for j := range r.Attempts {
			if !yield(lifecycle.AttemptID(s.id, r, &r.Attempts[j]), &r.Attempts[j]) {
				return
			}
		}
	}
}

func (s *supervisor) storeLogs(ctx context.Context, eng engine.Engine, id engine.ID, mayPrint bool) {
	if mayPrint {
		if err := s.copyLogs(ctx, eng, id); err != nil {
			s.warn(id, "LogsIncomplete", "its output could not all be stored: "+err.Error())
		}
	}
	s.inbox.update(func(seen *lifecycle.Observed) { seen.Logged[id.Name()] = true })
}

// copyLogs copies each stream to its file, resuming after each break.
func (s *supervisor) copyLogs(ctx context.Context, eng engine.Engine, id engine.ID) (err error) {
	files := map[engine.Stream]*logfile.Bounded{}
	defer func() {
		for _, file := range files {
			err = cmp.Or(err, file.Close())
		}
	}()
	for _, stream := range []engine.Stream{engine.Stdout, engine.Stderr} {
		file, err := logfile.AppendBounded(s.Dir.Log(id, stream), logLimit)
		if err != nil {
			return err
		}
		files[stream] = file
	}

	var failures atomic.Int32
	for ; ; time.Sleep(logRetryPause) {
		var sinks []engine.Sink
		for stream, file := range files {
			sinks = append(sinks, resume(stream, file, func() {
				failures.Store(0)
				s.silence.frames.Add(1)
			}))
		}
		err := eng.Logs(ctx, id.Name(), sinks...)
		if !errors.Is(err, engine.ErrUnreachable) {
			failures.Add(1)
		}
		if err == nil || errors.Is(err, engine.ErrNotFound) || failures.Load() > logRetries {
			return err
		}
	}
}

// resume carries on where a file ends, so that no frame is lost or doubled. It calls added for each new one.
func resume(stream engine.Stream, file *logfile.Bounded, added func()) engine.Sink {
	since, stored := file.Last()
	return engine.Sink{Stream: stream, Since: since, Emit: func(at time.Time, frame []byte) error {
		if stored > 0 && at.Equal(since) {
			stored--
			return nil
		}
		added()
		file.Write(at, frame)
		return nil
	}}
}

// warn records an event about one attempt, from any goroutine.
func (s *supervisor) warn(id engine.ID, reason, message string) {
	event := store.Event{Reason: reason, Role: id.Role, Index: &id.Index, Attempt: id.Attempt, Message: message, Warning: true}
	if id.Container != s.setup.Job.MainContainer() {
		event.Container = id.Container
	}
	s.inbox.addEvent(event)
}
