package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/capture"
)

// outputGrace bounds the wait for output that a command's background children hold open.
const outputGrace = 2 * time.Second

// Exec runs a command with the container's environment, directory and rewrites.
func (e *Engine) Exec(ctx context.Context, name string, command engine.Command) (int, error) {
	c, err := e.running(name)
	if err != nil {
		return 0, err
	}
	cmd, err := c.command(ctx, command.Args)
	if err != nil {
		// As in a shell, and as other engines have it: the command's failure, not the engine's.
		const notFound = 127
		if command.Stderr != nil {
			_, _ = fmt.Fprintln(command.Stderr, err)
		}
		return notFound, nil
	}
	if command.Terminal != nil {
		err = runOnTerminal(ctx, cmd, command)
	} else {
		err = runOnPipes(cmd, command)
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if cmd.ProcessState == nil {
		return 0, err
	}
	return exitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

func (c *container) command(ctx context.Context, args []string) (*exec.Cmd, error) {
	if len(args) == 0 {
		return nil, errors.New("no command to run")
	}
	var prog program
	if err := readRecord(c.path(programFile), &prog); err != nil {
		return nil, err
	}
	r := rewriter{mounts: c.Mounts}
	if args = r.commandLine(args, nil); r.err != nil {
		return nil, r.err
	}
	path, err := lookPath(args[0], prog.Env, c.WorkDir)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path)
	cmd.Args, cmd.Env, cmd.Dir = args, prog.Env, c.WorkDir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	cmd.WaitDelay = outputGrace
	return cmd, nil
}

func runOnPipes(cmd *exec.Cmd, command engine.Command) error {
	cmd.Stdout, cmd.Stderr = command.Stdout, command.Stderr
	if command.Stdin != nil {
		// With cmd.Stdin, Wait would wait for input that may never come.
		input, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(input, command.Stdin)
			_ = input.Close()
		}()
	}
	return cmd.Run()
}

func runOnTerminal(ctx context.Context, cmd *exec.Cmd, command engine.Command) error {
	var size engine.TerminalSize
	select {
	case size = <-command.Terminal:
	case <-ctx.Done():
		return ctx.Err()
	}
	master, err := pty.StartWithSize(cmd, windowSize(size))
	if err != nil {
		return err
	}
	defer master.Close()
	if command.Stdin != nil {
		go func() { _, _ = io.Copy(master, command.Stdin) }()
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	return relayTerminal(master, command, exited)
}

// relayTerminal passes output one way and sizes the other, until the command
// has exited and its output has ended.
func relayTerminal(master *os.File, command engine.Command, exited <-chan error) (err error) {
	done := make(chan struct{})
	defer close(done)
	var grace <-chan time.Time
	for output, sizes := capture.Chunks(master, done), command.Terminal; output != nil || exited != nil; {
		select {
		case chunk, open := <-output:
			if !open {
				output = nil
			} else if command.Stdout != nil {
				_, _ = command.Stdout.Write(chunk)
			}
		case size, open := <-sizes:
			if !open {
				sizes = nil
			} else {
				_ = pty.Setsize(master, windowSize(size))
			}
		case err = <-exited:
			exited, grace = nil, time.After(outputGrace)
		case <-grace:
			return err
		}
	}
	return err
}

func windowSize(size engine.TerminalSize) *pty.Winsize {
	return &pty.Winsize{Cols: uint16(size.Width), Rows: uint16(size.Height)}
}
