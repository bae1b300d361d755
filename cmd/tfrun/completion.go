package main

import (
	"embed"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/runner"
)

//go:embed completion
var completionScripts embed.FS

var shells = []string{"bash", "zsh", "fish"}

// completeCommand is the hidden first argument with which the scripts ask what
// could come next. The words so far follow it, the last one being unfinished.
const completeCommand = "__complete"

func (a *app) completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "Print the completion script for bash, zsh or fish",
		ArgsUsage:   "SHELL",
		Description: "It completes commands, flags, jobs and replicas.\n\nExample: source <(tfrun completion bash)",
		Action: func(c *cli.Context) error {
			if err := checkArguments(c, 1, 1); err != nil {
				return err
			}
			if !slices.Contains(shells, c.Args().First()) {
				return usageError(c.Command, "there is no script for %q; choose from %s", c.Args().First(), strings.Join(shells, ", "))
			}
			script, err := completionScripts.ReadFile("completion/tfrun." + c.Args().First())
			a.out.Printf("%s", script)
			return err
		},
	}
}

var flagValues = map[string][]string{
	"engine":  {"docker", "containerd", "process"},
	"pull":    {"always", "missing", "never"},
	"network": {"private", "host"},
	"output":  {"text", "json"},
}

// complete prints the candidates, one a line. With none, the shell offers files.
func (a *app) complete(commands []*cli.Command, words []string) {
	if len(words) == 0 {
		return
	}
	typed := words[len(words)-1]
	for _, candidate := range candidates(commands, words[:len(words)-1], strings.HasPrefix(typed, "-")) {
		if strings.HasPrefix(candidate, typed) {
			a.out.Printf("%s\n", candidate)
		}
	}
}

func candidates(commands []*cli.Command, before []string, wantFlag bool) []string {
	flags, positional, open := split(commands, before)
	if len(positional) == 0 && open == "" {
		return commandNames(commands)
	}
	i := slices.IndexFunc(commands, func(c *cli.Command) bool { return len(positional) > 0 && c.HasName(positional[0]) })
	if i < 0 || slices.Contains(before, "--") {
		return nil
	}
	command := commands[i]
	if open != "" {
		for _, flag := range command.Flags {
			if slices.Contains(flag.Names(), strings.TrimLeft(open, "-")) {
				return flagValues[flag.Names()[0]]
			}
		}
		return nil
	}
	if wantFlag {
		return flagNames(command)
	}

	usage := strings.Fields(command.ArgsUsage)
	switch next := len(positional) - 1; {
	case next >= len(usage):
	case usage[next] == "SHELL":
		return shells
	case strings.Contains(usage[next], "JOB"):
		return storedNames(flags, "")
	case strings.Contains(usage[next], "REPLICA"):
		return storedNames(flags, positional[1])
	}
	return nil
}

// storedNames lists the jobs, or one job's replicas. It revives no run: a Tab must change nothing.
func storedNames(flags []string, job string) []string {
	dir := os.Getenv(stateDirVariable)
	for i, flag := range flags {
		if value, joined := strings.CutPrefix(flag, "--state-dir="); joined {
			dir = value
		} else if flag == "--state-dir" {
			dir = flags[i+1]
		}
	}
	r, err := runner.New(dir)
	if err != nil {
		return nil
	}
	names, _ := r.Names(job) // there is nowhere to show an error
	return names
}

func (a *app) manCommand() *cli.Command {
	return &cli.Command{
		Name:        "man",
		Usage:       "Print the manual page",
		Description: "Example: tfrun man | man -l -",
		Action: func(c *cli.Context) error {
			if err := checkArguments(c, 0, 0); err != nil {
				return err
			}
			a.out.Printf("%s", manual(c.App))
			return nil
		},
	}
}
