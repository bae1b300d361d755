package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/cmd/tfrun/internal/screen"
	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

func (a *app) waitCommand() *cli.Command {
	return &cli.Command{
		Name:        "wait",
		Usage:       "Wait until a run ends, and exit with its verdict",
		ArgsUsage:   "JOB",
		Description: "Ctrl-C stops only the waiting.\n\nExample: tfrun wait \"$(tfrun up -d job.yaml)\"",
		Flags:       []cli.Flag{durationFlag("", "timeout", "stop waiting, and exit 124, after this `DURATION`"), outputFlag()},
		Action: a.onJob(1, 1, func(c *cli.Context, id string) error {
			ctx, stop := interruptible(c, os.Interrupt, syscall.SIGTERM)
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
	artifacts := runner.Artifacts(c.String("artifacts"))
	err := a.follow(ctx, id, text, live, artifacts)
	if failure, failed := errors.AsType[storeFailure](context.Cause(ctx)); failed {
		return failure
	}
	interrupted := err != nil && ctx.Err() != nil
	if artifacts != "" {
		// A report that can't be written must not hide the verdict.
		if err := a.runner.WriteArtifacts(c.Context, id, artifacts); err != nil {
			a.err.Note(spec.Note{Message: err.Error(), Warning: true})
		}
	}
	if err != nil && !interrupted || a.rerun != nil {
		return err
	}

	object, err := a.runner.Get(id)
	if err != nil {
		return err
	}
	if interrupted {
		a.code = interruptionCode(ctx)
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

func (a *app) follow(ctx context.Context, id string, text *screen.Screen, live bool, artifacts runner.Artifacts) error {
	defer a.err.Progress("")
	watch := runner.Watch{UntilEnd: true, CaughtUp: func(stage runner.Stage) {
		text.Flush()
		a.err.Stage(stage)
	}}
	if live {
		sources, err := a.runner.Sources(id)
		if err != nil {
			return err
		}
		logs := screen.NewLogs(text, sources)
		defer logs.Close()
		watch.Output = func(output runner.Output) {
			a.err.Progress("") // both outputs may be one terminal
			logs.Print(output)
		}
		watch.Event = func(event store.Event) {
			// The teardown may outlast a CI system's patience, so the verdict is written first.
			if artifacts != "" && slices.Contains([]store.Phase{store.Succeeded, store.Failed, store.Cancelled}, store.Phase(event.Reason)) {
				_ = a.runner.WriteStatus(id, artifacts) // reported when it is written again
			}
			text.Flush()
			a.err.LiveEvent(event)
		}
		if a.rerun != nil {
			watch = a.rerun.Masked(watch)
		}
	}
	return a.runner.Follow(ctx, id, watch)
}
