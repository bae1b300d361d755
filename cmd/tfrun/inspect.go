package main

import (
	"encoding/json"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/cmd/tfrun/internal/screen"
	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/store"
)

func (a *app) psCommand() *cli.Command {
	return &cli.Command{
		Name:        "ps",
		Usage:       "List live jobs, with their place in the queue",
		Description: "Example: tfrun ps -a",
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "all", Aliases: []string{"a"}, Usage: "list finished runs too"}, outputFlag()},
		Action: func(c *cli.Context) error {
			if err := checkArguments(c, 0, 0); err != nil {
				return err
			}
			if err := a.open(c); err != nil {
				return err
			}
			objects, err := a.runner.List(c.Bool("all"))
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(map[string]any{"items": objects})
			}
			a.out.Runs(objects)
			return nil
		},
	}
}

func (a *app) statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "Show a job, each index and each attempt",
		ArgsUsage:   "JOB",
		Description: "Example: tfrun status mnist -o json",
		Flags:       []cli.Flag{outputFlag()},
		Action:      a.onJob(1, 1, func(_ *cli.Context, id string) error { return a.printStatus(id) }),
	}
}

func (a *app) printStatus(id string) error {
	object, err := a.runner.Get(id)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(object)
	}
	a.out.Status(object)
	return nil
}

func (a *app) logsCommand() *cli.Command {
	return &cli.Command{
		Name:        "logs",
		Usage:       "Print stored logs, during or after the run",
		ArgsUsage:   "JOB [REPLICA]",
		Description: "One replica's logs are printed bare, and into a pipe byte for byte.\n\nExample: tfrun logs mnist worker-1 --attempt 2",
		Flags: []cli.Flag{
			followFlag(), containerFlag(),
			&cli.IntFlag{Name: "attempt", Usage: "only attempt `N`, counted from 1", DefaultText: "all"},
		},
		Action: a.onJob(1, 2, a.logs),
	}
}

func (a *app) logs(c *cli.Context, id string) error {
	filter := runner.Filter{Replica: c.Args().Get(1), Container: c.String("container"), Attempt: c.Int("attempt")}
	if c.IsSet("attempt") && filter.Attempt < 1 {
		return usageError(c.Command, "--attempt: attempts are counted from 1")
	}
	var sources []string
	if filter.Replica == "" {
		var err error
		if sources, err = a.runner.Sources(id); err != nil {
			return err
		}
	}
	logs := screen.NewLogs(a.out, sources)
	defer logs.Close()
	return a.runner.Follow(c.Context, id, runner.Watch{Filter: filter, Output: logs.Print, CaughtUp: func(runner.Stage) { a.out.Flush() }, UntilEnd: c.Bool("follow")})
}

func (a *app) eventsCommand() *cli.Command {
	return &cli.Command{
		Name:        "events",
		Usage:       "Print what tfrun decided, and why",
		ArgsUsage:   "JOB [REPLICA]",
		Description: "With -o json, each event is a line of JSON.\n\nExample: tfrun events mnist worker-1 -f",
		Flags:       []cli.Flag{followFlag(), outputFlag()},
		Action: a.onJob(1, 2, func(c *cli.Context, id string) error {
			watch := runner.Watch{Filter: runner.Filter{Replica: c.Args().Get(1)}, Event: a.out.Event, CaughtUp: func(runner.Stage) { a.out.Flush() }, UntilEnd: c.Bool("follow")}
			if a.json {
				encoder := json.NewEncoder(a.out)
				watch.Event = func(event store.Event) { _ = encoder.Encode(event) }
			}
			return a.runner.Follow(c.Context, id, watch)
		}),
	}
}
