package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/cmd/tfrun/internal/screen"
	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/spec"
)

func (a *app) upCommand() *cli.Command {
	return &cli.Command{
		Name:      "up",
		Usage:     "Run a job, stream its logs, and exit with its verdict",
		ArgsUsage: "FILE...",
		Description: "The files hold one job; - is standard input. Ctrl-C cancels the run, and a second one kills it.\n\n" +
			"Example: tfrun up job.yaml",
		Flags: append(upFlags(), outputFlag()),
		Action: func(c *cli.Context) error {
			id, err := a.up(c, a.request)
			reportRefusal(c, id, err)
			return err
		},
	}
}

// reportRefusal gives --artifacts something even for a job that never became a run.
func reportRefusal(c *cli.Context, id string, err error) {
	if dir := runner.Artifacts(c.String("artifacts")); err != nil && id == "" && dir != "" {
		_ = dir.WriteRefusal(runner.Refuse(err)) // the refusal itself is what matters
	}
}

// up submits a request and sees it through. It gives the run's id, if there came to be one.
func (a *app) up(c *cli.Context, makeRequest func(*cli.Context) (runner.Request, error)) (string, error) {
	request, err := makeRequest(c)
	if err == nil {
		err = a.open(c)
	}
	if err != nil {
		return "", err
	}
	if request.Detach && c.IsSet("timeout") {
		a.note(spec.Note{Warning: true, Message: "with -d, --timeout bounds only the submission; activeDeadlineSeconds bounds a run, and `tfrun wait --timeout` a wait"})
	}
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if request.Ephemeral {
		endings = append(endings, syscall.SIGHUP)
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, endings...)
	// Unless there is a run of its own to cancel, a signal or the timeout just ends the command.
	ctx, stop := interruptible(c, endings...)
	defer stop()

	submission, err := a.runner.Submit(ctx, request, runner.Progress{Note: a.note, Transfer: screen.NewTransfers(a.err).Show})
	id := submission.ID
	switch {
	case err != nil && ctx.Err() != nil:
		return "", runner.Errorf(interruptionCode(ctx), "interrupted before the job was recorded")
	case err != nil:
		return "", err
	case request.Detach && a.json:
		return id, a.printStatus(id)
	case request.Detach:
		a.out.Printf("%s\n", id)
		return id, nil
	case submission.Attached:
		a.err.Say("the same job is live as run %s: attaching to it", id)
		return id, a.await(ctx, c, id, true)
	}
	if a.rerun != nil {
		go a.rerun.Limit(ctx, a.runner, id)
	}
	return id, a.awaitOwn(ctx, c, id, signals)
}

// awaitOwn waits for a run that this command created, and cancels it at a
// signal or the timeout. A second signal kills it.
func (a *app) awaitOwn(timeout context.Context, c *cli.Context, id string, signals <-chan os.Signal) error {
	ctx, giveUp := context.WithCancelCause(context.WithoutCancel(timeout))
	defer giveUp(nil)
	cancel := func(cancellation runner.Cancellation, message string) {
		// Not waited for: a reader that has stalled must not hold up the next signal.
		go a.err.Say("%s", message)
		if a.runner.Cancel(id, cancellation) != nil {
			// The store can't be written. Down removes the containers without it, and says so.
			if _, err := a.runner.Down(ctx, id, false); err != nil {
				giveUp(storeFailure{err})
			}
		}
	}
	go func() {
		cancellation, message := runner.Cancellation{}, "cancelling; a second Ctrl-C kills at once"
		for received := range signals {
			// The reader of a pipe may have had the signal too. The teardown is still to be waited for.
			signal.Ignore(syscall.SIGPIPE)
			cancellation.Why = "`tfrun up` got the signal " + received.String()
			cancel(cancellation, message)
			cancellation.Kill, message = true, "killing"
		}
	}()
	defer context.AfterFunc(timeout, func() {
		if interruptionCode(timeout) == runner.ExitTimeout {
			cancel(runner.Cancellation{Why: "it ran into --timeout " + c.String("timeout"), TimedOut: true}, "--timeout has passed: cancelling")
		}
	})()
	return a.await(ctx, c, id, true)
}

// storeFailure is a cause for ending a wait that is an error, and no interruption.
type storeFailure struct{ error }

// interruptible ends at a signal, or at --timeout.
func interruptible(c *cli.Context, signals ...os.Signal) (context.Context, func()) {
	ctx, stop := signal.NotifyContext(c.Context, signals...)
	timeout := durationOf(c, "timeout")
	if timeout == 0 {
		return ctx, stop
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	return ctx, func() { cancel(); stop() }
}

func interruptionCode(ctx context.Context) int {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return runner.ExitTimeout
	}
	return runner.ExitCancelled
}
