package capture

import "time"

const (
	minPoll = 5 * time.Millisecond
	maxPoll = 100 * time.Millisecond
)

// Pace times the looks at a file that may grow: less often, the longer it has been silent.
type Pace struct{ pause time.Duration }

// Next fires when it is time to look. Silent files are due together, so that the process wakes once for all.
func (p *Pace) Next() <-chan time.Time {
	p.pause = min(max(2*p.pause, minPoll), maxPoll)
	now := time.Now()
	return time.After(now.Truncate(p.pause).Add(p.pause).Sub(now))
}

// Quicken says that the file has grown.
func (p *Pace) Quicken() { p.pause = 0 }
