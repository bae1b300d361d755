package docker

import (
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// cursors give each sink each frame of its stream once, however often the log is read.
type cursors []cursor

// cursor is how far a sink has come. Its Since is the newest stamp delivered.
type cursor struct {
	engine.Sink
	atSince int // how many frames bore that stamp: a long line's pieces share one

	// These two are about the present reading.
	reached bool // it has come as far as Since
	repeats int  // how many of its frames with that stamp are still old ones
}

func newCursors(sinks []engine.Sink) (all cursors) {
	for _, sink := range sinks {
		all = append(all, cursor{Sink: sink})
	}
	return all
}

// rewind prepares for another reading, which must begin no later than the time that it returns.
func (all cursors) rewind() time.Time {
	for i := range all {
		all[i].reached, all[i].repeats = false, all[i].atSince
	}
	return slices.MinFunc(all, func(a, b cursor) int { return a.Since.Compare(b.Since) }).Since
}

// take passes a frame on, unless its sink has had it or didn't ask for it.
func (all cursors) take(f logFrame) error {
	i := slices.IndexFunc(all, func(c cursor) bool { return c.Stream == f.stream })
	if i < 0 {
		return nil
	}
	c := &all[i]
	// Once there, an older stamp means that the clock was set back.
	if c.reached = c.reached || !f.at.Before(c.Since); !c.reached {
		return nil
	}
	switch {
	case f.at.After(c.Since):
		c.Since, c.atSince, c.repeats = f.at, 1, 0
	case c.repeats > 0:
		c.repeats--
		return nil
	default:
		c.atSince++
	}
	return c.Emit(c.Since, f.text)
}
