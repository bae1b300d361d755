package gpu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"
)

// Shell runs a program on the machine that has the cards. It returns stdout
// even if the program fails, and then an error with the words of stderr. For a missing
// program, that wraps exec.ErrNotFound, fs.ErrNotExist or an error whose ExitCode is 127.
type Shell func(ctx context.Context, argv ...string) (stdout []byte, err error)

// localTimeout is generous, because nvidia-smi wakes each card unless the driver is kept loaded.
const localTimeout = 30 * time.Second

// Local is the shell of this machine.
var Local Shell = func(ctx context.Context, argv ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, localTimeout, fmt.Errorf("no answer in %s", localTimeout))
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	// A process that is stuck in the driver outlives SIGKILL, so Run may never return.
	done := make(chan error, 1)
	go func() { done <- cmd.Run() }()
	select {
	case <-ctx.Done():
	case err := <-done:
		switch {
		case err == nil || errors.Is(err, exec.ErrWaitDelay):
			return stdout.Bytes(), nil
		case ctx.Err() == nil:
			return stdout.Bytes(), withWords(err, stderr.String())
		}
	}
	return nil, context.Cause(ctx)
}
