package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/inherited"
)

// ShimCommand is the first argument of a copy of this program that is to call RunShim.
const ShimCommand = "__shim"

// The descriptors that a shim is given.
const (
	lockFD   = 3
	reportFD = 4 // closed once the start is recorded, or given the reason why it isn't
)

// RunShim runs one container to its end, and returns the shim's own exit code.
// It takes the arguments after ShimCommand.
func RunShim(args []string) int {
	if len(args) != 1 {
		fmt.Fprintln(os.Stderr, ShimCommand, "is for the process engine's own use")
		return 2
	}
	// The parent-death signal is tied to the thread that forks.
	runtime.LockOSThread()
	inherited.Seal(lockFD, reportFD)
	lock, report := os.NewFile(lockFD, "lock"), os.NewFile(reportFD, "report")
	defer lock.Close()
	if err := runShim(args[0], report); err != nil {
		_, _ = fmt.Fprint(report, err)
		return 1
	}
	return 0
}

func runShim(dir string, report *os.File) error {
	c, err := openContainer(dir)
	if err != nil {
		return err
	}
	var prog program
	if err := readRecord(c.path(programFile), &prog); err != nil {
		return err
	}
	if c.Claim.Content != "" {
		claim, err := c.Claim.hold(false)
		if err != nil {
			return err
		}
		defer claim.Close()
	}
	requests, err := c.listen()
	if err != nil {
		return err
	}
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	adoptOrphans()

	s := state{State: engine.Running, StartedAt: time.Now()}
	if err := writeRecord(c.path(stateFile), s); err != nil {
		return err
	}
	pid, stdio, err := c.launch(prog)
	if err != nil {
		s.FinishedAt, s.ExitCode, s.StartError = time.Now(), engine.ExitStartError, err.Error()
		return c.finish(&s)
	}
	defer killGroupOnDeath(pid)()
	_ = report.Close()

	s.ExitCode, s.Signalled = await(pid, children, requests)
	s.FinishedAt = time.Now()
	return errors.Join(c.killLeftovers(pid), stdio.drain(), c.finish(&s))
}

// killLeftovers ends all that the exited program started.
func (c *container) killLeftovers(group int) error {
	_ = unix.Kill(-group, unix.SIGKILL)
	self := os.Getpid()
	// The rounds are bounded because a child may be beyond reach, as under sudo.
	deadline := time.Now().Add(killPatience)
	for round := 0; round < 20 && time.Now().Before(deadline); round++ {
		// The marker finds commands of Exec too, and orphans where they can't be adopted.
		if err := killAll(func(p process) bool { return p.parent == self || p.hasEnv(c.Marker) }); err != nil {
			return err
		}
		reap(group)
		if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); errors.Is(err, unix.ECHILD) {
			break
		}
	}
	return nil
}

// listen gathers the signals to pass on: those asked for through the engine,
// and those sent to the shim, as when the machine shuts down.
func (c *container) listen() (<-chan os.Signal, error) {
	// Open for writing too, so that it never reads as ended.
	control, err := os.OpenFile(c.path(controlFile), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	requests := make(chan os.Signal, 8)
	signal.Notify(requests, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	go func() {
		var request [1]byte
		for {
			if _, err := control.Read(request[:]); err != nil {
				return
			}
			requests <- unix.Signal(request[0])
		}
	}()
	return requests, nil
}

// launch runs the program as the leader of a new process group.
func (c *container) launch(prog program) (int, *stdio, error) {
	if err := c.prepare(); err != nil {
		return 0, nil, err
	}
	path, err := lookPath(prog.Args[0], prog.Env, c.WorkDir)
	if err != nil {
		return 0, nil, err
	}
	stdio, err := c.openStdio(prog)
	if err != nil {
		return 0, nil, err
	}
	attr := &syscall.SysProcAttr{Setpgid: !prog.TTY, Setsid: prog.TTY, Setctty: prog.TTY}
	dieWithParent(attr)
	child, err := os.StartProcess(path, prog.Args, &os.ProcAttr{Dir: c.WorkDir, Env: prog.Env, Files: stdio.child, Sys: attr})
	for _, file := range stdio.child {
		_ = file.Close()
	}
	if err != nil {
		return 0, nil, err
	}
	return child.Pid, stdio, nil
}

// await passes signals on until the program exits. Only this loop reaps, so
// the PID that it signals is still the program's.
func await(pid int, children, requests <-chan os.Signal) (code int, signalled bool) {
	for {
		var request os.Signal
		select {
		case <-children:
		case request = <-requests:
		}
		if status, exited := reap(pid); exited {
			return exitCode(status), signalled
		}
		if sig, ok := request.(unix.Signal); ok {
			signalled = signalled || sig != unix.SIGSTOP && sig != unix.SIGCONT
			_ = unix.Kill(-pid, sig)
			if group, err := unix.Getpgid(pid); err == nil && group != pid {
				_ = unix.Kill(pid, sig)
			}
		}
	}
}

// reap collects every child that has ended, and says whether pid was one.
func reap(pid int) (result syscall.WaitStatus, exited bool) {
	for {
		var status syscall.WaitStatus
		child, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if child == pid {
			result, exited = status, true
		}
		if child <= 0 && !errors.Is(err, unix.EINTR) {
			return result, exited
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
