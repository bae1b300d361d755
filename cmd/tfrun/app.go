package main

import (
	"context"
	"encoding/json"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/cmd/tfrun/internal/screen"
	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/replay"
)

// app is one invocation of tfrun.
type app struct {
	stdin    *os.File
	out, err *screen.Screen
	// json says that stdout is to hold JSON only, even for a refusal.
	json bool
	// code is what to exit with if nothing goes wrong: a run's, for up and wait.
	code   int
	runner *runner.Runner
	// rerun is set while up's flow serves replay, which masks what is shown and reports the end itself.
	rerun *replay.Rerun
}

func run(ctx context.Context, args []string, stdin, stdout, stderr *os.File) int {
	a := &app{stdin: stdin, out: screen.New(stdout), err: screen.New(stderr), json: asksForJSON(args)}
	defer a.flush()
	cli.FlagStringer = describeFlag
	program := &cli.App{
		Name:        "tfrun",
		Usage:       "run Kubeflow training jobs with no Kubernetes",
		UsageText:   "tfrun COMMAND [flags] [arguments]\n\ntfrun up job.yaml",
		Description: "JOB is a run id, a name or namespace/name. REPLICA is like worker-1. Flags may come anywhere.",
		Commands:    a.commands(),
		Writer:      a.out,
		ErrWriter:   a.err,
		// -e A=1,2 is one value.
		DisableSliceFlagSeparator: true,
		// The library would otherwise exit by itself, with codes of its own.
		ExitErrHandler: func(*cli.Context, error) {},
	}
	if len(args) > 0 && args[0] == completeCommand {
		a.complete(program.Commands, args[1:])
		return 0
	}
	args, err := arrange(program.Commands, args)
	if err == nil {
		err = program.RunContext(ctx, append([]string{program.Name}, args...))
	}
	if err != nil {
		return a.refuse(err)
	}
	return a.code
}

func (a *app) commands() []*cli.Command {
	commands := []*cli.Command{
		a.upCommand(), a.planCommand(), a.psCommand(), a.statusCommand(), a.logsCommand(), a.eventsCommand(),
		a.waitCommand(), a.execCommand(), a.cpCommand(), a.suspendCommand(), a.resumeCommand(), a.downCommand(),
		a.rmCommand(), a.pruneCommand(), a.nodesCommand(), a.explainCommand(), a.replayCommand(),
		a.doctorCommand(),
		a.completionCommand(), a.manCommand(), a.versionCommand(),
	}
	for _, c := range commands {
		c.Flags = append(c.Flags, stateDirFlag())
		c.HideHelpCommand = true // a job may be named help
		c.OnUsageError = func(_ *cli.Context, err error, _ bool) error { return flagError(c, err) }
	}
	return commands
}

// open makes the runner, and revives any run that has lost its supervisor.
func (a *app) open(c *cli.Context) (err error) {
	if a.runner, err = runner.New(c.String("state-dir")); err != nil {
		return err
	}
	// Stopped in the middle of a transaction, this process would lock out every supervisor.
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGTSTP)
	go func() {
		for range stops {
			a.runner.Idle(stopSelf)
		}
	}()
	return a.runner.Recover()
}

// stopSelf returns once the process has been continued.
func stopSelf() {
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, syscall.SIGCONT)
	defer signal.Stop(resumed)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		<-resumed
	}
}

// onJob makes the action of a command that takes so many arguments, of which the first is a JOB.
func (a *app) onJob(least, most int, action func(c *cli.Context, id string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := checkArguments(c, least, most); err != nil {
			return err
		}
		if err := a.open(c); err != nil {
			return err
		}
		id, err := a.runner.Find(c.Args().First())
		if err != nil {
			return err
		}
		return action(c, id)
	}
}

// complain prints an error for people.
func (a *app) complain(err error) runner.Refusal {
	refusal := runner.Refuse(err)
	a.err.Printf("%s %s\n", a.err.Paint(screen.Red, "error:"), screen.Text(refusal.Error.Message))
	return refusal
}

// refuse reports the error that ends a command, and gives its exit code.
func (a *app) refuse(err error) int {
	refusal := a.complain(err)
	if a.json {
		_ = a.printJSON(refusal)
	}
	return refusal.Error.Code
}

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (a *app) flush() {
	a.err.Flush()
	a.out.Flush()
}
