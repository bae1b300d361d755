package process

import (
	"context"

	"golang.org/x/sys/unix"
)

// SetPaused stops or continues the program's process group.
func (e *Engine) SetPaused(_ context.Context, name string, paused bool) error {
	if paused {
		return e.signal(name, unix.SIGSTOP)
	}
	return e.signal(name, unix.SIGCONT)
}
