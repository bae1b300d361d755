package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/spec"
)

// upFlags are those that up and plan share.
func upFlags() []cli.Flag {
	const job, machine = "Change the job, and not its file:", "Choose where it runs:"
	const queue, handling = "Choose its place in the queue:", "Choose how the run is handled:"
	list := func(category, name, usage string, aliases ...string) cli.Flag {
		return &cli.StringSliceFlag{Category: category, Name: name, Aliases: aliases, Usage: usage, KeepSpace: true}
	}
	text := func(category, name, usage, standard string) cli.Flag {
		return &cli.StringFlag{Category: category, Name: name, Usage: usage, DefaultText: standard}
	}
	toggle := func(category, name, usage string, aliases ...string) cli.Flag {
		return &cli.BoolFlag{Category: category, Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
	}
	return append(whereFlags(machine),
		text(job, "name", "call the job `NAME`", ""),
		list(job, "replicas", "`ROLE=N`: run that many of a role"),
		list(job, "image", "`[OLD=]NEW`: use another image, in place of OLD or in the main containers"),
		list(job, "env", "`K=V`: set a variable in the main containers; K alone passes yours on", "e"),
		list(job, "volume", "`DIR:PATH[:ro]`: mount a directory", "v"),
		list(job, "claim", "`NAME=DIR`: back a claim or network volume with a directory"),
		text(job, "user", "run as `UID[:GID]`", ""),
		text(job, "shm-size", "give /dev/shm this `SIZE`", "64Mi"),
		toggle(job, "fit", "shrink requests, and share or drop GPUs, until the job fits"),
		toggle(job, "strict", "treat warnings about the manifest as errors"),

		text(machine, "pull", "pull images `WHEN`: always, missing or never", "each imagePullPolicy"),
		text(machine, "network", "use a `KIND` of network: private or host", "private"),
		list(machine, "publish", "`REPLICA:PORT[:LOCAL]`: reach a replica's port on this machine's loopback", "p"),
		toggle(machine, "use-busy-gpus", "take GPUs even if a program outside tfrun uses them"),
		durationFlag(machine, "node-timeout", "fail if a node doesn't answer for this `DURATION` (default: 5m)"),

		&cli.IntFlag{Category: queue, Name: "priority", Usage: "go before jobs whose priority is below `N`", DefaultText: "its PriorityClass, else 0"},
		toggle(queue, "preempt", "send running jobs of lower priority back to the queue"),
		durationFlag(queue, "queue-timeout", "exit 75 if there is no capacity within this `DURATION`"),

		toggle(handling, "ephemeral", "for CI: always a new run, which ends when this command does"),
		durationFlag(handling, "timeout", "cancel, and exit 124, after this `DURATION`"),
		text(handling, "artifacts", "write the status, events, logs and a JUnit report to `DIR`", ""),
		toggle(handling, "detach", "return once the job is recorded, and print its run id", "d"),
		toggle(handling, "replace", "cancel a live run of the same name, and run this one"),
		toggle(handling, "restart-gang", "restart all replicas whenever one restarts"),
		list(handling, "fault", "`ACTION:REPLICA[,...]`: kill, evict, oom, pause, partition or delay it; add after=D, for=D or on=REGEXP"),
		toggle(handling, "keep", "leave the stopped containers until rm"),
		durationFlag(handling, "drain", "after a success, give workers and evaluators this `DURATION` to finish"),
	)
}

// request reads a command line whose arguments are all manifests.
func (a *app) request(c *cli.Context) (runner.Request, error) {
	return a.requestFor(c, c.Args().Slice())
}

func (a *app) requestFor(c *cli.Context, files []string) (request runner.Request, err error) {
	request = runner.Request{
		Overrides: spec.Overrides{
			Name: c.String("name"), Replicas: c.StringSlice("replicas"), Images: c.StringSlice("image"),
			Env: withOwnValues(c.StringSlice("env")), Volumes: withAbsoluteDirs(c.StringSlice("volume")),
			User: c.String("user"), ShmSize: c.String("shm-size"),
		},
		Strict: c.Bool("strict"), Fit: c.Bool("fit"), Claims: c.StringSlice("claim"), Publish: c.StringSlice("publish"),
		Faults: c.StringSlice("fault"), Pull: c.String("pull"), Network: c.String("network"), UseBusyGPUs: c.Bool("use-busy-gpus"),
		NodeTimeout: durationOf(c, "node-timeout"), Preempt: c.Bool("preempt"),
		Detach: c.Bool("detach"), Ephemeral: c.Bool("ephemeral"), Artifacts: runner.Artifacts(c.String("artifacts")),
		Replace: c.Bool("replace"), Keep: c.Bool("keep"), RestartGang: c.Bool("restart-gang"), Drain: durationOf(c, "drain"),
	}
	if c.IsSet("priority") {
		request.Priority = new(c.Int("priority"))
	}
	if c.IsSet("queue-timeout") {
		request.QueueTimeout = new(durationOf(c, "queue-timeout"))
	}
	if c.IsSet("node-timeout") {
		request.NodeTimeout = max(request.NodeTimeout, time.Nanosecond) // zero would mean the default
	}
	if err = checkArguments(c, 1, unlimited); err == nil {
		request.Where, err = a.where(c)
	}
	for _, name := range files {
		if err == nil {
			var file spec.File
			file, err = a.readFile(name, "a manifest")
			request.Files = append(request.Files, file)
		}
	}
	return request, err
}

// withOwnValues completes each -e K from this process's environment, as Docker does.
func withOwnValues(flags []string) []string {
	for i, name := range flags {
		if value, set := os.LookupEnv(name); set && !strings.Contains(name, "=") {
			flags[i] = name + "=" + value
		}
	}
	return flags
}

func withAbsoluteDirs(flags []string) []string {
	for i, flag := range flags {
		if dir, rest, found := strings.Cut(flag, ":"); found && dir != "" {
			if absolute, err := filepath.Abs(dir); err == nil {
				flags[i] = absolute + ":" + rest
			}
		}
	}
	return flags
}

// readFile reads no more than it takes to tell that a file is over the limit.
func (a *app) readFile(name, what string) (file spec.File, err error) {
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
		return file, runner.Errorf(runner.ExitBadInput, "%s: %w; give the path of %s, or - for standard input", name, pathErr.Err, what)
	}
	return file, err
}
