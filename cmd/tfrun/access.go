package main

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/tfrun/tfrun/runner"
)

func (a *app) execCommand() *cli.Command {
	return &cli.Command{
		Name:        "exec",
		Usage:       "Run a command, or a shell, in a replica, and exit with its code",
		ArgsUsage:   "JOB REPLICA [-- COMMAND...]",
		Description: "Standard input is passed on.\n\nExample: tfrun exec mnist worker-0 -- nvidia-smi",
		Flags: []cli.Flag{
			containerFlag(),
			&cli.BoolFlag{Name: "tty", Aliases: []string{"t", "it"}, Usage: "give it a terminal; --tty=false doesn't", DefaultText: "if run on one"},
		},
		Action: a.onJob(2, unlimited, a.exec),
	}
}

func (a *app) exec(c *cli.Context, id string) (err error) {
	command := runner.Command{Args: c.Args().Slice()[2:], Stdin: a.stdin, Stdout: a.out.File(), Stderr: a.err.File()}
	in, out := int(a.stdin.Fd()), int(a.out.File().Fd())
	if c.Bool("tty") || !c.IsSet("tty") && term.IsTerminal(in) && term.IsTerminal(out) {
		command.Terminal = terminalSizes(out)
		if before, err := term.MakeRaw(in); err == nil { // it fails on a pipe, which is raw already
			defer term.Restore(in, before) //nolint:errcheck // the terminal may be gone
		}
	}
	// The signals would otherwise end tfrun with the terminal still raw.
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	a.code, err = a.runner.Exec(ctx, runner.Target{Run: id, Replica: c.Args().Get(1), Container: c.String("container")}, command)
	if ctx.Err() != nil {
		a.code, err = runner.ExitCancelled, nil
	}
	return err
}

// terminalSizes carries a terminal's size now, and after each change.
func terminalSizes(fd int) <-chan runner.TerminalSize {
	sizes, changes := make(chan runner.TerminalSize), make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	go func() {
		for {
			width, height, err := term.GetSize(fd)
			if err != nil || width == 0 {
				width, height = 80, 24
			}
			sizes <- runner.TerminalSize{Width: width, Height: height}
			<-changes
		}
	}()
	return sizes
}

func (a *app) cpCommand() *cli.Command {
	return &cli.Command{
		Name:        "cp",
		Usage:       "Copy a file or directory out of a running or kept replica",
		ArgsUsage:   "JOB REPLICA:PATH DIR",
		Description: "The copy is put inside DIR, which is made if need be.\n\nExample: tfrun cp mnist chief-0:/tmp/model out",
		Flags:       []cli.Flag{containerFlag()},
		Action: a.onJob(3, 3, func(c *cli.Context, id string) error {
			replica, path, _ := strings.Cut(c.Args().Get(1), ":")
			if path == "" {
				return usageError(c.Command, "%q is not REPLICA:PATH", c.Args().Get(1))
			}
			return a.runner.Copy(c.Context, runner.Target{Run: id, Replica: replica, Container: c.String("container")}, path, c.Args().Get(2))
		}),
	}
}
