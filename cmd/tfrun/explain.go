package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/runner/replay"
)

func (a *app) explainCommand() *cli.Command {
	return &cli.Command{
		Name:      "explain",
		Usage:     "Show the first failure and the timeline of a cluster's job, or of a local run",
		ArgsUsage: "DUMP|JOB",
		Description: "DUMP is a file, directory or tar of kubectl's output and logs; - is standard input.\n" +
			"What is no existing path is taken for a JOB.\n\nExample: tfrun explain dump/ -o html > report.html",
		Flags:  []cli.Flag{jobFlag(), outputFlag("html")},
		Action: a.explain,
	}
}

func jobFlag() cli.Flag {
	return &cli.StringFlag{Name: "job", Usage: "take the dump's job of this `NAME`, or namespace/name", DefaultText: "the one that failed"}
}

func (a *app) explain(c *cli.Context) error {
	if err := checkArguments(c, 1, 1); err != nil {
		return err
	}
	report, err := a.report(c, c.Args().First())
	if err != nil {
		return err
	}
	switch c.String("output") {
	case "json":
		return a.printJSON(report)
	case "html":
		return replay.WriteHTML(a.out, report)
	}
	a.out.Explain(report)
	return nil
}

func (a *app) report(c *cli.Context, name string) (*replay.Report, error) {
	if _, err := os.Lstat(name); err == nil || os.IsPermission(err) || name == "-" || c.IsSet("job") {
		incident, err := replay.Open(name, a.stdin, c.String("job"))
		if err != nil {
			return nil, err
		}
		return incident.Report, nil
	}
	if err := a.open(c); err != nil {
		return nil, err
	}
	id, err := a.runner.Find(name)
	if err != nil {
		return nil, fmt.Errorf("there is no file or directory %q, so it is taken for a job: %w", name, err)
	}
	return replay.ExplainRun(c.Context, a.runner, id)
}
