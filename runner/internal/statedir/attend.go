package statedir

import (
	"errors"
	"os"
	"syscall"
)

func (d Dir) attendedPath(id string) string { return d.join("live", id+".attended") }

func (d Dir) reportingPath(id string) string { return d.join("runs", id, "attended") }

// Attend marks a run as attended for as long as this process lives.
func (d Dir) Attend(id string) error {
	// A bare descriptor, which no finalizer closes.
	fd, err := syscall.Open(d.attendedPath(id), syscall.O_RDWR|syscall.O_CREAT|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	return syscall.Flock(fd, syscall.LOCK_EX)
}

// Attended reports whether the process that called Attend still lives.
func (d Dir) Attended(id string) bool {
	// In the order in which Retire moves the file.
	return errors.Is(share(d.attendedPath(id), syscall.LOCK_NB), syscall.EWOULDBLOCK) ||
		errors.Is(share(d.reportingPath(id), syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// AwaitUnattended returns once it doesn't.
func (d Dir) AwaitUnattended(id string) {
	for errors.Is(share(d.attendedPath(id), 0), syscall.EINTR) {
		continue
	}
}

func share(path string, flags int) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|flags)
}
