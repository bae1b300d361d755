package capture

import (
	"path/filepath"
	"sync"
	"time"
)

const (
	minPoll = 5 * time.Millisecond
	maxPoll = 100 * time.Millisecond
	// After so many looks in vain, about two seconds, the kernel is asked to report a change.
	// A flood or a short job costs less without its reports.
	looksBeforeWatching = 24
	// watchedPoll is for what no report tells of, such as a writer that was killed.
	watchedPoll = time.Second
)

// Pace times the looks at files that may grow: less often, the longer they have been silent.
type Pace struct {
	paths []string
	timer *time.Timer

	mu      sync.Mutex
	pause   time.Duration
	looks   int
	watched bool
}

// NewPace is for those files, or the files in those directories. End it with Stop.
func NewPace(paths ...string) *Pace {
	p := &Pace{timer: time.NewTimer(minPoll)}
	for _, path := range paths {
		p.paths = append(p.paths, filepath.Clean(path)) // as the reports name them
	}
	return p
}

// Next fires when it is time to look. Silent files are due together, so that the process wakes once for all.
func (p *Pace) Next() <-chan time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pause = min(max(2*p.pause, minPoll), maxPoll)
	if p.watched {
		p.pause = watchedPoll
	} else if p.looks++; p.looks == looksBeforeWatching {
		// This pause is still short, for a change that came before the watch.
		p.watched = watches.add(p)
	}
	now := time.Now()
	p.timer.Reset(now.Truncate(p.pause).Add(p.pause).Sub(now))
	return p.timer.C
}

// Quicken says that a file has grown.
func (p *Pace) Quicken() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watched {
		watches.remove(p)
		p.timer.Reset(0)
	}
	p.pause, p.looks, p.watched = 0, 0, false
}

// Stop ends the watch, if there is one.
func (p *Pace) Stop() { p.Quicken() }
