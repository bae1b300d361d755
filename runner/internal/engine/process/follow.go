package process

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/capture"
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

// Logs follows the files that the shim writes.
func (e *Engine) Logs(ctx context.Context, name string, sinks ...engine.Sink) error {
	c, err := e.container(name)
	if err != nil {
		return err
	}
	if err := capture.Follow(ctx, c.dir, c.shimEnded, sinks); err != nil {
		return err
	}
	// A removal meanwhile would also read as the log's end.
	_, err = os.Stat(c.dir)
	return c.explain(err)
}

func (c *container) shimEnded() (bool, error) {
	lock, err := c.lock(unix.LOCK_SH | unix.LOCK_NB)
	if errors.Is(err, errLocked) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer lock.Close()
	return c.started(), nil
}
