package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tfrun/tfrun/cmd/tfrun/internal/screen"
	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/store"
)

// lastLines is enough for the end of a Python traceback, and leaves room for the rest of the screen.
const lastLines = 12

// summarize prints the last screen of a run.
func (a *app) summarize(c *cli.Context, out *screen.Screen, object *runner.Object) {
	id, first := object.Metadata.UID, object.Status.FirstFailure
	summary := screen.Summary{Object: object, Next: nextCommand(c, "logs", id)}
	if object.Status.Phase == store.Failed {
		summary.Next = nextCommand(c, "events", id)
	}
	if first != nil && object.Status.Phase == store.Failed {
		filter := runner.Filter{Replica: first.Replica, Container: first.Container, Attempt: first.Attempt}
		tail := screen.NewTail(lastLines)
		// The verdict must be shown even if the logs can't be.
		_ = a.runner.Tail(c.Context, id, filter, tail.Add)
		if summary.LastLines = tail.Lines(); first.Reason != "StartError" {
			summary.Next = nextCommand(c, logsArguments(object, first)...)
		}
		summary.Hint = a.runner.Hint(id, summary.LastLines)
	}
	out.Summary(summary)
}

func logsArguments(object *runner.Object, failure *store.Failure) []string {
	args := []string{"logs", object.Metadata.UID, failure.Replica}
	main, retried := screen.AttemptsOf(object, failure)
	if !main {
		args = append(args, "-c", failure.Container)
	}
	if retried {
		args = append(args, "--attempt", strconv.Itoa(failure.Attempt))
	}
	return args
}

var plainWord = regexp.MustCompile(`^[\w./:=@%+-]+$`)

// nextCommand is a tfrun command that can be pasted into the same shell.
func nextCommand(c *cli.Context, args ...string) string {
	if dir := c.String("state-dir"); dir != os.Getenv(stateDirVariable) {
		args = append(args, "--state-dir", dir)
	}
	words := []string{"tfrun"}
	for _, arg := range args {
		if !plainWord.MatchString(arg) {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}
