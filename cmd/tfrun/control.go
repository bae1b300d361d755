package main

import (
	"github.com/urfave/cli/v2"
)

func (a *app) downCommand() *cli.Command {
	return &cli.Command{
		Name:        "down",
		Usage:       "Cancel a run, and wait until it holds nothing",
		ArgsUsage:   "JOB",
		Description: "Its history and logs stay.\n\nExample: tfrun down mnist",
		Flags:       []cli.Flag{outputFlag()},
		Action: a.onJob(1, 1, func(c *cli.Context, id string) error {
			if err := a.runner.Down(c.Context, id); err != nil {
				return err
			}
			return a.confirm(id, "holds nothing")
		}),
	}
}

// confirm says where a command has left a run.
func (a *app) confirm(id, what string) error {
	object, err := a.runner.Get(id)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(object)
	}
	a.out.Printf("%s (run %s) is %s, and %s\n", object.Metadata.Name, id, object.Status.Phase, what)
	return nil
}

func (a *app) rmCommand() *cli.Command {
	return &cli.Command{
		Name:        "rm",
		Usage:       "Delete a finished run, with its logs",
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

func (a *app) printRemoved(ids []string) error {
	if a.json {
		return a.printJSON(map[string][]string{"removed": append([]string{}, ids...)})
	}
	for _, id := range ids {
		a.out.Printf("removed %s\n", id)
	}
	return nil
}
