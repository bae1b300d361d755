//go:build linux

package containerd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Exec runs a command with the container's own user, environment and rights.
func (h *handle) Exec(ctx context.Context, name string, cmd engine.Command) (_ int, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	c, err := h.running(ctx, name)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	inputEnded := make(chan struct{})
	process, err := h.addProcess(ctx, c, cmd, inputEnded)
	if err != nil {
		return 0, err
	}
	// This also waits until the output is delivered.
	defer func() { _, _ = process.Delete(context.WithoutCancel(ctx), client.WithProcessKill) }()
	exited, err := process.Wait(ctx)
	if err != nil {
		return 0, err
	}
	if err := process.Start(ctx); err != nil {
		return 0, fmt.Errorf("running the command in %s: %w", name, runcRefusal(err))
	}
	// The command may exit at any moment, so these requests may fail.
	for sizes := cmd.Terminal; ; {
		select {
		case status := <-exited:
			return int(status.ExitCode()), cmp.Or(ctx.Err(), status.Error())
		case <-inputEnded:
			inputEnded = nil
			_ = process.CloseIO(ctx, client.WithStdinCloser)
		case size, open := <-sizes:
			if !open {
				sizes = nil
				continue
			}
			_ = process.Resize(ctx, uint32(size.Width), uint32(size.Height))
		}
	}
}

func (h *handle) addProcess(ctx context.Context, c container, cmd engine.Command, inputEnded chan<- struct{}) (client.Process, error) {
	spec, err := c.spec()
	if err != nil {
		return nil, err
	}
	if spec.Process == nil {
		return nil, errors.New("a pod's holder runs no commands")
	}
	loaded, err := h.client.LoadContainer(ctx, c.ID)
	if err != nil {
		return nil, err
	}
	task, err := loaded.Task(ctx, nil)
	if err != nil {
		return nil, err
	}
	var input io.Reader
	if cmd.Stdin != nil {
		input = io.MultiReader(cmd.Stdin, endNotice(inputEnded))
	}
	stdio := []cio.Opt{cio.WithFIFODir(string(c.slot)), cio.WithStreams(input, cmp.Or(cmd.Stdout, io.Discard), cmp.Or(cmd.Stderr, io.Discard))}
	program := spec.Process
	program.Args = cmd.Args
	setTerminal(program, cmd.Terminal != nil)
	if program.Terminal {
		stdio = append(stdio, cio.WithTerminal)
		select {
		case size := <-cmd.Terminal:
			program.ConsoleSize = &specs.Box{Width: uint(size.Width), Height: uint(size.Height)}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return task.Exec(ctx, rand.Text(), program, cio.NewCreator(stdio...))
}

// endNotice is an empty reader that closes its channel when it is read.
type endNotice chan<- struct{}

func (ended endNotice) Read([]byte) (int, error) {
	close(ended)
	return 0, io.EOF
}
