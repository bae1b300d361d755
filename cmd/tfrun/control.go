package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/runner"
)

func (a *app) downCommand() *cli.Command {
	return &cli.Command{
		Name:        "down",
		Usage:       "Cancel a run, and wait until it holds nothing",
		ArgsUsage:   "JOB",
		Description: "Its history and logs stay.\n\nExample: tfrun down mnist",
		Flags: append(whereFlags("With --force, where to look for another store's run:"),
			&cli.BoolFlag{Name: "force", Usage: "kill at once, give up on a dead node, or remove another store's run by its id", DisableDefaultText: true},
			outputFlag()),
		Action: a.down,
	}
}

func (a *app) down(c *cli.Context) error {
	if err := checkArguments(c, 1, 1); err != nil {
		return err
	}
	// A store that can't be used doesn't stop it: Down reports that, having done what it can.
	if err := a.open(c); a.runner == nil {
		return err
	}
	job := c.Args().First()
	if c.Bool("force") {
		where, err := a.where(c)
		if err != nil {
			return err
		}
		if evicted, err := a.runner.Evict(c.Context, job, where); err != nil {
			return err
		} else if evicted {
			return a.printRemoved([]string{job})
		}
	}
	id, err := a.runner.Down(c.Context, job, c.Bool("force"))
	if err != nil {
		return err
	}
	return a.confirm(id)
}

func (a *app) suspendCommand() *cli.Command {
	return &cli.Command{
		Name:        "suspend",
		Usage:       "Stop a job's replicas and free its capacity, until it is resumed",
		ArgsUsage:   "JOB",
		Description: "Example: tfrun suspend mnist",
		Flags:       []cli.Flag{outputFlag()},
		Action: a.onJob(1, 1, func(c *cli.Context, id string) error {
			if err := a.runner.Suspend(c.Context, id); err != nil {
				return err
			}
			return a.confirm(id)
		}),
	}
}

func (a *app) resumeCommand() *cli.Command {
	return &cli.Command{
		Name:        "resume",
		Usage:       "Queue a suspended job again",
		ArgsUsage:   "JOB",
		Description: "Every replica begins anew.\n\nExample: tfrun resume mnist",
		Flags:       []cli.Flag{outputFlag()},
		Action: a.onJob(1, 1, func(c *cli.Context, id string) error {
			if err := a.runner.Resume(c.Context, id); err != nil {
				return err
			}
			return a.confirm(id)
		}),
	}
}

// confirm says where a command has left a run.
func (a *app) confirm(id string) error {
	object, err := a.runner.Get(id)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(object)
	}
	a.out.Printf("%s (run %s): %s\n", object.Metadata.Name, id, object.Status.Phase)
	return nil
}

func (a *app) rmCommand() *cli.Command {
	return &cli.Command{
		Name:        "rm",
		Usage:       "Delete a finished run, with its logs and kept containers",
		ArgsUsage:   "JOB",
		Description: "Example: tfrun rm mnist",
		Flags:       []cli.Flag{outputFlag()},
		Action: a.onJob(1, 1, func(c *cli.Context, id string) error {
			if err := a.runner.Remove(c.Context, id); err != nil {
				return err
			}
			return a.printRemoved([]string{id})
		}),
	}
}

func (a *app) pruneCommand() *cli.Command {
	return &cli.Command{
		Name:        "prune",
		Usage:       "Delete all finished runs",
		Description: "It also removes what dead CI runners left in the engine. The data of claims stays.\n\nExample: tfrun prune --older-than 7d",
		Flags: append(whereFlags("Where to look for what dead runners left:"),
			durationFlag("", "older-than", "only runs that ended at least this `DURATION` ago"), outputFlag()),
		Action: a.onMachines(func(c *cli.Context, where runner.Where) error {
			ids, err := a.runner.Prune(c.Context, durationOf(c, "older-than"), where)
			if err != nil && a.json {
				return err
			}
			return errors.Join(a.printRemoved(ids), err)
		}),
	}
}

func (a *app) printRemoved(ids []string) error {
	if a.json {
		return a.printJSON(map[string][]string{"removed": append([]string{}, ids...)})
	}
	for _, id := range ids {
		a.out.Printf("removed %s\n", id)
	}
	return nil
}
