package main

import (
	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/runner"
)

func (a *app) planCommand() *cli.Command {
	return &cli.Command{
		Name:      "plan",
		Usage:     "Show what up would do, and change nothing",
		ArgsUsage: "FILE...",
		Description: "It takes up's flags, and needs no engine or image. -o manifest prints the resolved job for kubectl apply.\n\n" +
			"Example: tfrun plan job.yaml --fit --replicas worker=2",
		Flags:  append(upFlags(), outputFlag("manifest")),
		Action: a.plan,
	}
}

func (a *app) plan(c *cli.Context) error {
	request, err := a.request(c)
	if err != nil {
		return err
	}
	// Not a.open, which may start supervisors: a plan changes nothing.
	r, err := runner.New(c.String("state-dir"))
	if err != nil {
		return err
	}
	plan, err := r.Plan(c.Context, request)
	if err != nil {
		return err
	}
	switch c.String("output") {
	case "json":
		err = a.printJSON(plan)
	case "manifest":
		_, err = a.out.Write(plan.Manifest)
	default:
		a.out.Plan(plan)
	}
	if plan.Refusal != nil {
		a.out.Flush()
		a.code = a.complain(plan.Refusal).Error.Code
	}
	return err
}
