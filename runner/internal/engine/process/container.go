package process

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/capture"
)

// The files in a container's directory, beside a log for each stream.
const (
	configFile  = "config"
	programFile = "program" // may hold secrets, so it goes as soon as the program has exited
	stateFile   = "state"   // absent until the one start
	messageFile = "message"
	controlFile = "control" // a FIFO; the shim takes each byte as a signal to send
	// lockFile is locked exclusively from before a shim exists until it has
	// recorded the exit. A shared lock so proves that there is no shim, and
	// keeps one from starting.
	lockFile = "lock"
)

// config is what never changes about a container.
type config struct {
	ID engine.ID
	// Marker is a NAME=value in the environment of this container's processes,
	// and of no others. Unlike a PID, it is never used again.
	Marker  string
	WorkDir string
	Mounts  mounts
	Claim   claim // held by the shim, if it has content
}

// program is what a container runs.
type program struct {
	Args, Env  []string
	Stdin, TTY bool
}

// state is how far a container has come.
type state struct {
	State                 engine.State
	StartedAt, FinishedAt time.Time
	ExitCode              int
	Signalled             bool
	StartError            string
	Message               string
}

type container struct {
	config
	name, dir string
}

func openContainer(dir string) (*container, error) {
	c := &container{name: filepath.Base(dir), dir: dir}
	if name, err := url.PathUnescape(c.name); err == nil {
		c.name = name
	}
	err := readRecord(c.path(configFile), &c.config)
	if errors.Is(err, errDamaged) {
		c.config = config{ID: engine.ParseLabels(nil)}
		return c, nil
	}
	return c, c.explain(err)
}

func (c *container) path(file string) string { return filepath.Join(c.dir, file) }

// explain turns the absence of one of the container's files into its own.
func (c *container) explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return fmt.Errorf("container %s: %w", c.name, engine.ErrNotFound)
	}
	return err
}

var errLocked = errors.New("locked")

// lock takes the container's flock; closing the file frees it. With LOCK_NB
// it may return errLocked.
func (c *container) lock(how int) (*os.File, error) {
	file, err := os.OpenFile(c.path(lockFile), os.O_RDONLY, 0)
	if err != nil {
		return nil, c.explain(err)
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err == nil {
		// It may have been removed between the open and the lock.
		err = stillThere(file)
	}
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errLocked
	}
	return nil, c.explain(fmt.Errorf("lock %s: %w", file.Name(), err))
}

func (c *container) started() bool {
	_, err := os.Stat(c.path(stateFile))
	return err == nil
}

func (c *container) status() (engine.Status, error) {
	s, err := c.state()
	return engine.Status{
		Name: c.name, ID: c.ID, State: s.State,
		StartedAt: s.StartedAt, FinishedAt: s.FinishedAt,
		ExitCode: s.ExitCode, Signalled: s.Signalled, StartError: s.StartError, Message: s.Message,
	}, err
}

func (c *container) state() (state, error) {
	lock, err := c.lock(unix.LOCK_SH | unix.LOCK_NB)
	if errors.Is(err, errLocked) {
		return c.recordedState()
	}
	if err != nil {
		return state{}, err
	}
	defer lock.Close()
	return c.settle()
}

func (c *container) recordedState() (state, error) {
	var s state
	err := readRecord(c.path(stateFile), &s)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// Never started, unless it was removed just now.
		_, err = os.Stat(c.dir)
		return state{State: engine.Created}, c.explain(err)
	case errors.Is(err, errDamaged):
		return state{State: engine.Running}, nil
	}
	return s, err
}

// settle gives the state of a container that has no shim. If that still says
// running, the shim was killed, and its last duties are done here.
func (c *container) settle() (state, error) {
	s, err := c.recordedState()
	if err != nil || s.State != engine.Running {
		return s, err
	}
	if err := killAll(func(p process) bool { return p.hasEnv(c.Marker) }); err != nil {
		return s, fmt.Errorf("end the processes of %s: %w", c.name, err)
	}
	s.FinishedAt, s.ExitCode, s.Signalled = time.Now(), engine.ExitKilled, true
	// A full disk must not hide the exit: the next caller comes to the same answer.
	_ = c.finish(&s)
	return s, nil
}

// finish records an exit, once all the container's processes are gone.
func (c *container) finish(s *state) error {
	s.State, s.Message = engine.Exited, capture.Message(c.path(messageFile))
	_ = os.Remove(c.path(programFile)) // if this fails, Remove reports it
	if writeRecord(c.path(stateFile), s) == nil {
		return nil
	}
	// On a full disk, the exit still fits the block that the file has.
	s.Message = ""
	return overwriteRecord(c.path(stateFile), s)
}

// signal asks the shim, if there is one, to signal the program.
func (c *container) signal(sig unix.Signal) error {
	fd, err := unix.Open(c.path(controlFile), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte{byte(sig)})
		_ = unix.Close(fd)
	}
	if err == nil || errors.Is(err, unix.ENXIO) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return fmt.Errorf("signal %s: %w", c.name, err)
}
