package main

import (
	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/spec"
)

// whereFlags say which machines are meant.
func whereFlags(category string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Category: category, Name: "engine", EnvVars: []string{"TFRUN_ENGINE"},
			Usage: "use the `ENGINE` docker or containerd, or process for no containers at all", DefaultText: "docker, else containerd",
		},
		&cli.StringFlag{
			Category: category, Name: "containerd-namespace", EnvVars: []string{"CONTAINERD_NAMESPACE"},
			Usage: "use the images of containerd's namespace `NS`", DefaultText: "default",
		},
		&cli.StringFlag{Category: category, Name: "nodes", EnvVars: []string{"TFRUN_NODES"}, Usage: "use the node list in `FILE`", DefaultText: "this machine"},
	}
}

func (a *app) where(c *cli.Context) (runner.Where, error) {
	where := runner.Where{Engine: c.String("engine"), ContainerdNamespace: c.String("containerd-namespace")}
	if c.String("nodes") == "" {
		return where, nil
	}
	list, err := a.readFile(c.String("nodes"), "a node list")
	where.Nodes = &list
	return where, err
}

// onMachines makes the action of a command that takes whereFlags and no arguments.
func (a *app) onMachines(action func(*cli.Context, runner.Where) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := checkArguments(c, 0, 0); err != nil {
			return err
		}
		where, err := a.where(c)
		if err == nil {
			err = a.open(c)
		}
		if err != nil {
			return err
		}
		return action(c, where)
	}
}

func (a *app) nodesCommand() *cli.Command {
	return &cli.Command{
		Name:        "nodes",
		Usage:       "Show each node's capacity, what is free, and who holds each GPU",
		Description: "Other stores' runs and other programs count too.\n\nExample: tfrun nodes --nodes nodes.yaml",
		Flags:       append(whereFlags(""), outputFlag()),
		Action: a.onMachines(func(c *cli.Context, where runner.Where) error {
			nodes, warnings, err := a.runner.Nodes(c.Context, where)
			if err != nil {
				return err
			}
			for _, warning := range warnings {
				a.err.Note(spec.Note{Message: warning, Warning: true})
			}
			if a.json {
				return a.printJSON(map[string]any{"items": nodes})
			}
			a.out.Nodes(nodes)
			return nil
		}),
	}
}
