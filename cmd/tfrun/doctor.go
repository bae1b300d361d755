package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/runner"
)

func (a *app) doctorCommand() *cli.Command {
	return &cli.Command{
		Name:        "doctor",
		Usage:       "Check the engines, GPUs, nodes and store, and say how to fix each failure",
		Description: "It exits 4 if a check fails.\n\nExample: tfrun doctor --nodes nodes.yaml",
		Flags:       append(whereFlags(""), outputFlag()),
		Action:      a.doctor,
	}
}

func (a *app) doctor(c *cli.Context) error {
	if err := checkArguments(c, 0, 0); err != nil {
		return err
	}
	where, err := a.where(c)
	if err != nil {
		return err
	}
	// A store that can't be used is one of the things to report.
	if err := a.open(c); a.runner == nil {
		return err
	}
	checks, err := a.runner.Doctor(c.Context, where)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(checks, func(check runner.Check) bool { return check.Status == runner.CheckFailed }) {
		a.code = runner.ExitFault
	}
	if a.json {
		return a.printJSON(map[string]any{"ok": a.code == 0, "checks": checks})
	}
	a.out.Checks(checks)
	return nil
}
