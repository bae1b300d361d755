package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/cmd/tfrun/internal/screen"
	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/store"
)

func (a *app) waitCommand() *cli.Command {
	return &cli.Command{
		Name:        "wait",
		Usage:       "Wait until a run ends, and exit with its verdict",
		ArgsUsage:   "JOB",
		Description: "Ctrl-C stops only the waiting.\n\nExample: tfrun wait \"$(tfrun up -d job.yaml)\"",
		Flags:       []cli.Flag{outputFlag()},
		Action: a.onJob(1, 1, func(c *cli.Context, id string) error {
			ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
			defer stop()
			return a.await(ctx, c, id, false)
		}),
	}
}

// await waits for a run's end, or ctx's, and reports it. With live, it shows
// the logs and the events meanwhile.
func (a *app) await(ctx context.Context, c *cli.Context, id string, live bool) error {
	text := a.out
	if a.json {
		text = a.err
	}
	err := a.follow(ctx, id, text, live)
	if err != nil && ctx.Err() == nil {
		return err
	}

	object, err := a.runner.Get(id)
	if err != nil {
		return err
	}
	if ctx.Err() != nil {
		a.code = runner.ExitCancelled
		a.err.Say("no longer waiting; run %s goes on, and `%s` cancels it", id, nextCommand(c, "down", id))
	} else {
		a.code = *object.Status.ExitCode
		a.summarize(c, text, object)
	}
	if a.json {
		return a.printJSON(object)
	}
	return nil
}

func (a *app) follow(ctx context.Context, id string, text *screen.Screen, live bool) error {
	watch := runner.Watch{UntilEnd: true}
	if live {
		sources, err := a.runner.Sources(id)
		if err != nil {
			return err
		}
		logs := screen.NewLogs(text, sources)
		defer logs.Close()
		watch.Output, watch.CaughtUp = logs.Print, text.Flush
		watch.Event = func(event store.Event) {
			text.Flush()
			a.err.LiveEvent(event)
		}
	}
	return a.runner.Follow(ctx, id, watch)
}
