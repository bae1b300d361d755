package docker

import (
	"cmp"
	"context"
	"io"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Exec runs a command in a container. If ctx ends first, the command is left
// running with its input closed: Docker has no way to signal it.
func (e *Engine) Exec(ctx context.Context, name string, cmd engine.Command) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	terminal := cmd.Terminal != nil
	var size engine.TerminalSize
	if terminal {
		select {
		case size = <-cmd.Terminal:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	id, conn, err := e.startExec(ctx, name, cmd, size)
	if err != nil {
		return 0, err
	}
	if terminal {
		go e.resizeExec(ctx, id, size, cmd.Terminal)
	}
	if cmd.Stdin != nil {
		go func() {
			_, _ = io.Copy(conn.Conn, cmd.Stdin) // the command need not read it all
			// Closing a terminal's input would make the daemon drop its output.
			if !terminal {
				_ = conn.CloseWrite()
			}
		}()
	}

	stdout, stderr := cmp.Or(cmd.Stdout, io.Discard), cmp.Or(cmd.Stderr, io.Discard)
	if terminal {
		_, err = io.Copy(stdout, conn.Reader)
	} else {
		_, err = stdcopy.StdCopy(stdout, stderr, conn.Reader)
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	// The daemon resets a connection on which input is left unread.
	if err != nil && !lostContact(err) {
		return 0, err
	}
	return e.execCode(ctx, id)
}

// startExec returns a connection to the command, which closes when life ends.
func (e *Engine) startExec(life context.Context, name string, cmd engine.Command, size engine.TerminalSize) (_ string, _ types.HijackedResponse, err error) {
	ctx, done := e.within(life, quick)
	defer done(&err)
	options := container.ExecOptions{Cmd: cmd.Args, Tty: cmd.Terminal != nil, AttachStdin: cmd.Stdin != nil, AttachStdout: true, AttachStderr: true}
	if options.Tty {
		options.ConsoleSize = &[2]uint{uint(size.Height), uint(size.Width)}
	}
	created, err := e.api.ContainerExecCreate(ctx, name, options)
	if err != nil {
		return "", types.HijackedResponse{}, markNotFound(err, "container "+name)
	}
	conn, err := abandonable(ctx, func() (types.HijackedResponse, error) {
		conn, err := e.api.ContainerExecAttach(ctx, created.ID, container.ExecAttachOptions{Tty: options.Tty, ConsoleSize: options.ConsoleSize})
		if err == nil {
			context.AfterFunc(life, conn.Close)
		}
		return conn, err
	})
	return created.ID, conn, err
}

// resizeExec starts with the initial size, which older daemons take in no other way.
func (e *Engine) resizeExec(ctx context.Context, id string, size engine.TerminalSize, changes <-chan engine.TerminalSize) {
	for open := true; open; {
		// It fails once the command has ended, which is reported elsewhere.
		_ = e.api.ContainerExecResize(ctx, id, container.ResizeOptions{Height: uint(size.Height), Width: uint(size.Width)})
		select {
		case size, open = <-changes:
		case <-ctx.Done():
			return
		}
	}
}

// execCode waits for the exit code, which the daemon may record after the output has ended.
func (e *Engine) execCode(ctx context.Context, id string) (_ int, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	for {
		state, err := e.api.ContainerExecInspect(ctx, id)
		if err != nil || !state.Running {
			return state.ExitCode, markNotFound(err, "the command's container")
		}
		if err := pause(ctx); err != nil {
			return 0, err
		}
	}
}
