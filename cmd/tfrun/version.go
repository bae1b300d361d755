package main

import (
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

// The Makefile sets these.
var (
	version = "dev"
	commit  = ""
)

func (a *app) versionCommand() *cli.Command {
	return &cli.Command{
		Name:        "version",
		Usage:       "Print the version and commit",
		Description: "Example: tfrun version",
		Flags:       []cli.Flag{outputFlag()},
		Action: func(c *cli.Context) error {
			if err := checkArguments(c, 0, 0); err != nil {
				return err
			}
			if a.json {
				return a.printJSON(map[string]string{"version": version, "commit": builtFrom()})
			}
			a.out.Printf("tfrun %s (commit %s)\n", version, builtFrom())
			return nil
		},
	}
}

func builtFrom() string {
	if commit != "" {
		return commit
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value
			}
		}
	}
	return "unknown"
}
