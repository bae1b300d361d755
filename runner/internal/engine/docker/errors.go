package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/client"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const (
	quick = 30 * time.Second // for questions and signals
	slow  = 5 * time.Minute  // for work on the daemon's disk, which may be busy
)

// within gives a call its deadline. The call defers done with its error, which
// becomes ErrUnreachable if the daemon didn't answer.
func (e *Engine) within(ctx context.Context, limit time.Duration) (_ context.Context, done func(*error)) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	_ = e.negotiate(ctx) // the call itself meets the same failure
	return ctx, func(err *error) {
		cancel()
		*err = e.explain(*err)
	}
}

// negotiate settles the API version, unless that is done. Some of the client's
// calls read it with no lock, which races with another goroutine's first request.
func (e *Engine) negotiate(ctx context.Context) error { return e.api.NewVersionError(ctx, "1.0", "") }

// explain marks a failure to reach the daemon, and adds the likely fix.
func (e *Engine) explain(err error) error {
	var link linkError
	if errors.As(err, &link) && errors.Is(link, engine.ErrUnreachable) {
		return link.error
	}
	if !lostContact(err) || errors.Is(err, engine.ErrUnreachable) {
		return err
	}
	host := e.endpoint.Host
	socket, local := strings.CutPrefix(host, "unix://")
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: Docker at %s is stuck or overloaded (%w); see whether `docker ps` works", engine.ErrUnreachable, host, context.DeadlineExceeded)
	case !local:
		return fmt.Errorf("%w: Docker at %s: %w; see whether `docker ps` works", engine.ErrUnreachable, host, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: permission denied on %s; join the docker group (`sudo usermod -aG docker $USER`) and log in again", engine.ErrUnreachable, socket)
	}
	if _, statErr := os.Stat(socket); errors.Is(statErr, fs.ErrNotExist) {
		return fmt.Errorf("%w: there is no Docker socket at %s; install and start Docker, or set DOCKER_HOST to where it listens", engine.ErrUnreachable, socket)
	}
	return fmt.Errorf("%w: Docker at %s has stopped or is restarting; start it (`sudo systemctl start docker`, or Docker Desktop)", engine.ErrUnreachable, socket)
}

func lostContact(err error) bool {
	var opErr *net.OpError
	return !errors.Is(err, context.Canceled) &&
		(client.IsErrConnectionFailed(err) || errors.Is(err, engine.ErrUnreachable) || errors.As(err, &opErr) ||
			errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.ErrUnexpectedEOF))
}

// markNotFound turns the daemon's 404 into ErrNotFound.
func markNotFound(err error, what string) error {
	if cerrdefs.IsNotFound(err) {
		return fmt.Errorf("%s: %w", what, engine.ErrNotFound)
	}
	return err
}

func ignoreNotFound(err error) error {
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// says looks for any of the phrases in an error, for causes to which the API
// gives no code of their own.
func says(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(strings.ToLower(err.Error()), strings.ToLower(phrase))
	})
}

// ignoreEnded drops the complaints about a container that ended while it was being acted on.
func ignoreEnded(err error) error {
	if cerrdefs.IsConflict(err) || says(err, "not running", "process already finished", "cannot pause a stopped") {
		return nil
	}
	return ignoreNotFound(err)
}

// pause waits before a retry.
func pause(ctx context.Context) error {
	select {
	case <-time.After(100 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// abandonable runs a call that takes no context, or ignores it, and stops
// waiting for it when ctx ends.
func abandonable[T any](ctx context.Context, call func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	result := make(chan outcome, 1)
	go func() {
		value, err := call()
		result <- outcome{value, err}
	}()
	select {
	case r := <-result:
		return r.value, r.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}
