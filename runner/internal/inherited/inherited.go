// Package inherited deals with the file descriptors that a process was started with.
package inherited

import (
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Seal keeps those descriptors from this process's children, and closes all
// others that its caller leaked, such as a lock or a CI runner's pipe, which
// would otherwise never end. The standard streams stay as they are.
func Seal(keep ...int) {
	for _, fd := range keep {
		unix.CloseOnExec(fd)
	}
	for _, fd := range Leaked() {
		_ = unix.Close(fd)
	}
}

// Leaked lists the descriptors that a child would inherit unasked. Whatever Go
// itself opens is close-on-exec, so they came from this process's caller.
func Leaked() []int {
	entries, _ := os.ReadDir("/dev/fd")
	var leaked []int
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd <= unix.Stderr {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			leaked = append(leaked, fd)
		}
	}
	slices.Sort(leaked)
	return leaked
}
