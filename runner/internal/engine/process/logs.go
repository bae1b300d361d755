package process

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/capture"
)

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
