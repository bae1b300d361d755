package process

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// watchPoll finds what other handles have started or removed.
const watchPoll = 500 * time.Millisecond

// Watch learns of each exit by waiting for its shim's lock.
func (e *Engine) Watch(ctx context.Context, run string, changed func()) {
	exits, wake := make(chan struct{}, 1), make(chan struct{}, 1)
	e.watches.Store(wake, nil)
	defer e.watches.Delete(wake)
	ticker := time.NewTicker(watchPoll)
	defer ticker.Stop()
	var known map[string]bool
	for {
		entries, _ := os.ReadDir(containersDir(e.opts.Dir))
		started, news := make(map[string]bool, len(entries)), false
		for _, entry := range entries {
			name := entry.Name()
			if known[name] {
				started[name] = true
				delete(known, name)
				continue
			}
			c := &container{dir: filepath.Join(containersDir(e.opts.Dir), name)}
			if !c.started() {
				continue
			}
			started[name] = true
			if c, err := openContainer(c.dir); err == nil && c.ID.Run == run {
				news = true
				go c.awaitShim(exits)
			}
		}
		if news || len(known) > 0 { // those still in known were removed
			changed()
		}
		known = started

		select {
		case <-ctx.Done():
			return
		case <-exits:
			changed()
		case <-wake:
		case <-ticker.C:
		}
	}
}

// awaitShim can't be interrupted, so it may outlast its Watch until the container ends.
func (c *container) awaitShim(exits chan<- struct{}) {
	if lock, err := c.lock(unix.LOCK_SH); err == nil {
		_ = lock.Close()
	}
	nudge(exits)
}

func (e *Engine) wakeWatches() {
	for wake := range e.watches.Range {
		nudge(wake.(chan struct{}))
	}
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
