package main

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/spec"
)

// requestFlags are those that say what to run, and how.
func requestFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "engine", EnvVars: []string{"TFRUN_ENGINE"}, Usage: "run on `ENGINE`: docker, or process for no containers at all", DefaultText: "docker"},
		&cli.StringFlag{Name: "pull", Usage: "pull images `WHEN`: always, missing or never", DefaultText: "each imagePullPolicy"},
	}
}

func (a *app) request(c *cli.Context) (runner.Request, error) {
	request := runner.Request{Engine: c.String("engine"), Pull: c.String("pull")}
	if err := checkArguments(c, 1, unlimited); err != nil {
		return request, err
	}
	for _, name := range c.Args().Slice() {
		file, err := a.readFile(name)
		if err != nil {
			return request, err
		}
		request.Files = append(request.Files, file)
	}
	return request, nil
}

// readFile reads no more than it takes to tell that a file is over the limit.
func (a *app) readFile(name string) (file spec.File, err error) {
	source := a.stdin
	if name == "-" {
		name = "<stdin>"
	} else if source, err = os.Open(name); err == nil {
		defer source.Close()
	}
	if err == nil {
		file.Name = name
		file.Data, err = io.ReadAll(io.LimitReader(source, spec.MaxManifestBytes+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return file, runner.Errorf(runner.ExitBadInput, "%s: %w; give the path of a manifest, or - for standard input", name, pathErr.Err)
	}
	return file, err
}
