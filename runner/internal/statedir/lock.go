package statedir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

const lockSuffix = ".lock"

// ErrHeld says that another process has a run's lock.
var ErrHeld = errors.New("the run has a supervisor")

// LockPath is the file whose flock shows that a run has a supervisor.
func (d Dir) LockPath(id string) string { return d.join("live", id+lockSuffix) }

// Lock takes a run's lock without waiting. The kernel frees it when the last
// copy of the file is closed, so it can be handed to a child, and can't go stale.
func (d Dir) Lock(id string) (*os.File, error) {
	path := d.LockPath(id)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	for {
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if errors.Is(err, os.ErrNotExist) {
			if file, err = createLocked(path); errors.Is(err, os.ErrExist) {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil && isAt(file, path) {
			return file, nil
		}
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrHeld
		}
		if err != nil {
			return nil, err
		}
		// Its last holder deleted it between our open and our lock.
	}
}

// createLocked makes the file appear already locked. Otherwise a command that
// looks for orphans could take a new run's lock from under its submitter.
func createLocked(path string) (*os.File, error) {
	file, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err == nil {
		err = os.Link(file.Name(), path)
	}
	if errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		err = fmt.Errorf("its file system has no hard links or locks (%w)", err)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Retire deletes the lock and the secrets of a run that isn't live. The caller holds the lock.
func (d Dir) Retire(id string) {
	// Its `tfrun up` may still have logs to print.
	if !d.Attended(id) || os.Rename(d.attendedPath(id), d.reportingPath(id)) != nil {
		_ = os.Remove(d.attendedPath(id))
	}
	// What can't be deleted now is tried again by the next command.
	if err := os.Remove(d.Secrets(id)); err == nil || errors.Is(err, os.ErrNotExist) {
		_ = os.Remove(d.LockPath(id))
	}
}

func isAt(file *os.File, path string) bool {
	opened, err1 := file.Stat()
	named, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}
