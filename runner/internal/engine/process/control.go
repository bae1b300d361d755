package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const retryPause = 5 * time.Millisecond

// Start gives a created container its shim.
//
// The shim inherits the lock, and records the start before it runs anything.
// So whenever a caller dies, the next finds the lock held, or the start
// recorded, or that nothing has happened.
func (e *Engine) Start(ctx context.Context, spec engine.Container) error {
	defer e.wakeWatches()
	c, err := e.container(spec.ID.Name())
	if err != nil {
		return err
	}
	for !c.started() {
		lock, err := c.lock(unix.LOCK_EX | unix.LOCK_NB)
		if errors.Is(err, errLocked) {
			if err := sleep(ctx, retryPause); err != nil {
				return err
			}
			continue
		}
		if err != nil {
			return err
		}
		if c.started() {
			return lock.Close()
		}
		if err := c.spawnShim(ctx, lock); err != nil {
			return fmt.Errorf("start %s: %w", c.name, err)
		}
	}
	return nil
}

// spawnShim hands the lock to a new shim, and waits until that has tried the program.
func (c *container) spawnShim(ctx context.Context, lock *os.File) error {
	report, reportEnd, err := os.Pipe()
	if err != nil {
		return errors.Join(err, lock.Close())
	}
	defer report.Close()
	cmd := &exec.Cmd{
		Args:        []string{os.Args[0], ShimCommand, c.dir},
		Dir:         "/",
		ExtraFiles:  []*os.File{lockFD - 3: lock, reportFD - 3: reportEnd},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if cmd.Path, err = ownExecutable(); err == nil {
		err = cmd.Start()
	}
	_, _ = lock.Close(), reportEnd.Close()
	if err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // only so that it leaves no zombie

	defer context.AfterFunc(ctx, func() { _ = report.Close() })()
	problem, _ := io.ReadAll(report)
	switch {
	case c.started():
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case len(problem) > 0:
		return errors.New(string(problem))
	}
	return errors.New("its shim ended before it ran the command")
}

// Stop sends SIGTERM to the program's process group.
func (e *Engine) Stop(_ context.Context, name string) error {
	if err := e.signal(name, unix.SIGTERM); err != nil {
		return err
	}
	return e.signal(name, unix.SIGCONT) // a paused program would never see it
}

// Kill sends SIGKILL to the program's process group.
func (e *Engine) Kill(_ context.Context, name string) error { return e.signal(name, unix.SIGKILL) }

func (e *Engine) signal(name string, sig unix.Signal) error {
	c, err := e.container(name)
	if err != nil {
		return ignoreAbsence(err)
	}
	return c.signal(sig)
}

// Remove returns once the container's processes and files are gone.
func (e *Engine) Remove(ctx context.Context, name string) error {
	defer e.wakeWatches()
	c, err := e.container(name)
	if err != nil {
		return ignoreAbsence(err)
	}
	lock, err := c.killShim(ctx)
	if err != nil {
		return ignoreAbsence(err)
	}
	defer lock.Close()
	if _, err := c.settle(); err != nil {
		return ignoreAbsence(err)
	}
	// One rename takes it away whole, and needs no room on a full disk.
	trash := filepath.Join(runDir(e.opts.Dir, c.ID.Run), "tmp", fileName(c.name+"."+c.Marker))
	if err := os.Rename(c.dir, trash); errors.Is(err, fs.ErrNotExist) {
		return removeTree(c.dir)
	} else if err != nil {
		return err
	}
	return removeTree(trash)
}

// killShim has the shim, if any, kill its program and end. It returns the shared lock.
func (c *container) killShim(ctx context.Context) (*os.File, error) {
	for {
		lock, err := c.lock(unix.LOCK_SH | unix.LOCK_NB)
		if !errors.Is(err, errLocked) {
			return lock, err
		}
		// Asked each time, as a shim that is just starting doesn't listen yet.
		if err := c.signal(unix.SIGKILL); err != nil {
			return nil, err
		}
		if err := sleep(ctx, retryPause); err != nil {
			return nil, err
		}
	}
}

func ignoreAbsence(err error) error {
	if errors.Is(err, engine.ErrNotFound) {
		return nil
	}
	return err
}
