package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/cmd/tfrun/internal/screen"
	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/replay"
	"github.com/tfrun/tfrun/runner/spec"
)

func (a *app) replayCommand() *cli.Command {
	// A comparison needs the run's end.
	flags := slices.DeleteFunc(upFlags(), func(f cli.Flag) bool { return f.Names()[0] == "detach" })
	return &cli.Command{
		Name:      "replay",
		Usage:     "Rerun a cluster's job from its dump, and compare the outcomes",
		ArgsUsage: "DUMP [FILE...]",
		Description: "The files supply Secrets, and whatever else the dump lacks. It exits 0 if the outcome is the same, even a failure, and 5 if not.\n\n" +
			"Example: tfrun replay dump/ --fit --image train:fixed",
		Flags: append(flags, jobFlag(), outputFlag(),
			&cli.BoolFlag{Name: "allow-host", Usage: "honour the dump's hostPath, privileges and host namespaces, and allow the process engine"},
			&cli.StringFlag{Name: "export", Usage: "write the manifest and the up command to `DIR`, and run nothing"},
		),
		Action: a.replay,
	}
}

func (a *app) replay(c *cli.Context) error {
	id, comparison, err := a.compare(c)
	reportRefusal(c, id, err)
	if comparison == nil {
		return err
	}
	if a.code = comparison.ExitCode(); a.json {
		return a.printJSON(comparison)
	}
	var next string
	if id != "" {
		next = nextCommand(c, "explain", id)
	}
	a.out.Comparison(comparison, next)
	return nil
}

// compare gives the run's id if there came to be one, and no comparison after an export.
func (a *app) compare(c *cli.Context) (id string, comparison *replay.Comparison, err error) {
	if a.rerun, err = a.prepareRerun(c); err != nil {
		return "", nil, err
	}
	if c.IsSet("export") {
		return "", nil, a.export(c)
	}
	for _, note := range a.rerun.Notes {
		a.note(spec.Note{Treatment: spec.Changed, Message: note})
	}
	id, err = a.up(c, func(*cli.Context) (runner.Request, error) { return a.rerun.Request, nil })
	if err != nil {
		comparison, err = a.rerun.Refused(err)
	} else {
		comparison, err = a.rerun.Compare(c.Context, a.runner, id)
	}
	return id, comparison, err
}

func (a *app) prepareRerun(c *cli.Context) (*replay.Rerun, error) {
	if err := checkArguments(c, 1, unlimited); err != nil {
		return nil, err
	}
	incident, err := replay.Open(c.Args().First(), a.stdin, c.String("job"))
	if err != nil {
		return nil, err
	}
	request, err := a.requestFor(c, c.Args().Tail())
	if err != nil {
		return nil, err
	}
	if c.IsSet("export") {
		request.Engine = "" // nothing runs
	}
	return incident.Rerun(request, c.Bool("allow-host"))
}

// note shows a note about the job, less any credential of a dump's.
func (a *app) note(note spec.Note) {
	if a.rerun != nil {
		note.Message = a.rerun.Mask(note.Message)
	}
	a.err.Note(note)
}

func (a *app) export(c *cli.Context) error {
	command := func(args ...string) string { return nextCommand(c, args...) }
	export, err := a.rerun.Export(c.String("export"), upArguments(c, a.rerun.Request), command)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(export)
	}
	for _, note := range export.Notes {
		a.note(spec.Note{Treatment: spec.Changed, Message: note})
	}
	a.out.Printf("%s\n", screen.Text("Wrote "+strings.Join(export.Files, ", ")+". The script runs:\n  "+export.Command))
	return nil
}

// upArguments are the user's files and flags, in a form that works from any directory.
func upArguments(c *cli.Context, request runner.Request) (words []string) {
	absolute := func(path string) string {
		if full, err := filepath.Abs(path); err == nil && path != "-" {
			return full
		}
		return path
	}
	for _, file := range c.Args().Tail() {
		words = append(words, absolute(file))
	}
	for _, f := range upFlags() {
		name := f.Names()[0]
		// What came from the environment is left to the environment.
		fromEnv := func(variable string) bool { return os.Getenv(variable) == c.String(name) }
		if !c.IsSet(name) || slices.ContainsFunc(f.(cli.DocGenerationFlag).GetEnvVars(), fromEnv) {
			continue
		}
		values := []string{c.String(name)}
		switch f.(type) {
		case *cli.BoolFlag:
			words, values = append(words, strings.TrimSuffix(fmt.Sprintf("--%s=%t", name, c.Bool(name)), "=true")), nil
		case *cli.StringSliceFlag:
			values = c.StringSlice(name)
		}
		if name == "volume" {
			values = request.Overrides.Volumes
		}
		for _, value := range values {
			if claim, dir, found := strings.Cut(value, "="); name == "claim" && found {
				value = claim + "=" + absolute(dir)
			} else if name == "nodes" || name == "artifacts" {
				value = absolute(value)
			}
			words = append(words, "--"+name, value)
		}
	}
	return words
}
