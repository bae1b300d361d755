package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/cmd/tfrun/internal/screen"
	"github.com/tfrun/tfrun/runner"
)

func (a *app) upCommand() *cli.Command {
	return &cli.Command{
		Name:      "up",
		Usage:     "Run a job, stream its logs, and exit with its verdict",
		ArgsUsage: "FILE...",
		Description: "The files hold one job; - is standard input. Ctrl-C cancels the run, and a second one kills it.\n\n" +
			"Example: tfrun up job.yaml",
		Flags:  append(upFlags(), outputFlag()),
		Action: a.up,
	}
}

func (a *app) up(c *cli.Context) error {
	request, err := a.request(c)
	if err != nil {
		return err
	}
	if err := a.open(c); err != nil {
		return err
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	// Until there is a run to cancel, a signal just ends the command.
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()

	pulls := screen.NewPulls(a.err)
	submission, err := a.runner.Submit(ctx, request, runner.Progress{Note: a.err.Note, Pull: pulls.Show})
	switch {
	case err != nil && ctx.Err() != nil:
		return runner.Errorf(runner.ExitCancelled, "interrupted before the job was recorded")
	case err != nil:
		return err
	case c.Bool("detach") && a.json:
		return a.printStatus(submission.ID)
	case c.Bool("detach"):
		a.out.Printf("%s\n", submission.ID)
		return nil
	case submission.Attached:
		a.err.Say("the same job is live as run %s: attaching to it", submission.ID)
		return a.await(ctx, c, submission.ID, true)
	}
	go a.cancelOn(signals, submission.ID)
	return a.await(context.WithoutCancel(ctx), c, submission.ID, true)
}

// cancelOn cancels a run at the first signal, and kills it at the second.
func (a *app) cancelOn(signals <-chan os.Signal, id string) {
	cancellation, message := runner.Cancellation{}, "cancelling; a second Ctrl-C kills at once"
	for received := range signals {
		// The reader of a pipe may have had the signal too. The teardown is still to be waited for.
		signal.Ignore(syscall.SIGPIPE)
		cancellation.Why = "`tfrun up` got the signal " + received.String()
		if err := a.runner.Cancel(id, cancellation); err != nil {
			message = "can't cancel the run: " + err.Error()
		}
		a.err.Say("%s", message)
		cancellation.Within, message = new(time.Duration(0)), "killing"
	}
}
