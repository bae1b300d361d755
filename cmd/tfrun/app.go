package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/hashicorp/go-multierror"
	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/cmd/tfrun/internal/screen"
	"github.com/tfrun/tfrun/runner"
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
}

func run(ctx context.Context, args []string, stdin, stdout, stderr *os.File) int {
	a := &app{stdin: stdin, out: screen.New(stdout), err: screen.New(stderr), json: asksForJSON(args)}
	defer a.flush()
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
		a.waitCommand(), a.execCommand(), a.cpCommand(), a.downCommand(), a.rmCommand(), a.versionCommand(),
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

// complain prints an error for people, and gives its exit code and its text.
func (a *app) complain(err error) (code int, message string) {
	code, message = runner.ExitCode(err), err.Error()
	if many, ok := errors.AsType[*multierror.Error](err); ok && code == runner.ExitBadInput {
		message = listProblems(many.Errors)
	}
	a.err.Printf("%s %s\n", a.err.Paint(screen.Red, "error:"), screen.Text(message))
	return code, message
}

// refuse reports the error that ends a command, and gives its exit code.
func (a *app) refuse(err error) int {
	code, message := a.complain(err)
	if a.json {
		type refusal struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		}
		_ = a.printJSON(map[string]refusal{"error": {code, message}})
	}
	return code
}

func listProblems(problems []error) string {
	if len(problems) == 1 {
		return problems[0].Error()
	}
	lines := []string{fmt.Sprintf("%d problems:", len(problems))}
	for _, problem := range problems {
		lines = append(lines, "  "+problem.Error())
	}
	return strings.Join(lines, "\n")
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
