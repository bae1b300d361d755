//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/inherited"
)

// A helper is a copy of this program that serves one slot, and outlives whoever
// started it. It holds the slot's helperLock, as its first descriptor after the
// standard ones, and is given the files to work on as the next.
const (
	helperLock = "helper"
	lockFD     = 3

	loggerHelper    = "log"
	publisherHelper = "publish"
)

// RunHelper does a helper's work, and returns its exit code. It takes the
// arguments after HelperCommand.
func RunHelper(args []string) int {
	helpers := map[string]func(s slot, files []*os.File, args []string) error{loggerHelper: runLogger, publisherHelper: runPublisher}
	if len(args) < 3 || helpers[args[0]] == nil {
		fmt.Fprintln(os.Stderr, HelperCommand, "is for the containerd engine's own use")
		return 2
	}
	// There is a file for each argument after the slot.
	keep, files := []int{lockFD}, []*os.File{}
	for i, arg := range args[2:] {
		keep, files = append(keep, lockFD+1+i), append(files, os.NewFile(uintptr(lockFD+1+i), arg))
	}
	inherited.Seal(keep...)
	if helpers[args[0]](slot(args[1]), files, args[2:]) != nil {
		return 1
	}
	return 0
}

// startHelper takes one argument for each file. It waits for the end of any earlier helper.
func (s slot) startHelper(kind string, files []*os.File, args []string) error {
	lock, err := lockFile(s.path(helperLock), unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	// This path works even if the program's file has been replaced.
	cmd := exec.Command("/proc/self/exe", append([]string{HelperCommand, kind, string(s)}, args...)...)
	cmd.Args[0], cmd.Dir, cmd.ExtraFiles = os.Args[0], "/", append([]*os.File{lock}, files...)
	// There is one for each container, and each further processor costs threads and memory.
	cmd.Env = []string{"GOMAXPROCS=1", "GORACE=" + os.Getenv("GORACE")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

func (s slot) helperRuns() bool {
	lock, err := os.Open(s.path(helperLock))
	if err != nil {
		return false
	}
	defer lock.Close()
	return errors.Is(flock(lock, unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

func (s slot) awaitHelper(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, slow)
	defer cancel()
	for s.helperRuns() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the process that serves %s: %w", s, ctx.Err())
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

func makeFIFO(path string) error {
	if err := ignoreAbsent(os.Remove(path)); err != nil {
		return err
	}
	return os.NewSyscallError("mkfifo "+path, unix.Mkfifo(path, 0o600))
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
