//go:build linux

package containerd

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// bind mounts source on a file or directory that it makes to match.
func bind(source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if _, missing := os.Lstat(target); missing != nil && info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else if missing != nil {
		err = os.WriteFile(target, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return os.NewSyscallError("mount "+target, unix.Mount(source, target, "", unix.MS_BIND, ""))
}

func mountTmpfs(target, options string, flags uintptr) error {
	if err := os.MkdirAll(target, 0o700); err != nil {
		return err
	}
	return os.NewSyscallError("mount "+target, unix.Mount("tmpfs", target, "tmpfs", flags|unix.MS_NOSUID|unix.MS_NODEV, options))
}

// unshared runs fn on a thread with new namespaces, which then ends.
func unshared(namespaces int, fn func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends, and /proc/self describes it. Holding it sends fn to another.
			defer runtime.UnlockOSThread()
			result <- unshared(namespaces, fn)
		} else if err := unix.Unshare(namespaces); err != nil {
			result <- os.NewSyscallError("unshare", err)
		} else {
			result <- fn()
		}
	}()
	return <-result
}
