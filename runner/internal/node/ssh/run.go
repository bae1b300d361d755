package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

const (
	runTime = 30 * time.Second
	// outputMark comes after whatever the user's shell prints as it starts.
	outputMark = "tfrun-output-follows"
)

// ExitError is a program's failure on a node.
type ExitError struct {
	Program string
	Code    int
	Stderr  string // as one printable line
}

func (e *ExitError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: exit status %d: %s", e.Program, e.Code, e.Stderr), ": ")
}

// ExitCode gives Code, as exec.ExitError would.
func (e *ExitError) ExitCode() int { return e.Code }

// Is makes the shell's 127 an exec.ErrNotFound.
func (e *ExitError) Is(target error) bool { return target == exec.ErrNotFound && e.Code == 127 }

// Run runs a program on the node, within ctx's deadline or else 30 s. It returns
// its stdout, also with the *ExitError of one that fails. A program that is
// given up on is not signalled: only its output is closed.
func (l *Link) Run(ctx context.Context, argv ...string) ([]byte, error) {
	if len(argv) == 0 {
		return nil, errors.New("no program to run")
	}
	m, err := l.current(ctx)
	if err != nil {
		return nil, err
	}
	return m.run(ctx, argv...)
}

func (m *master) run(ctx context.Context, argv ...string) ([]byte, error) {
	ctx, cancel := bounded(ctx, runTime)
	defer cancel()
	// With no master, ssh would connect by itself, but for this ProxyCommand.
	cmd := m.command(ctx, m.program, "-F", "/dev/null", "-S", m.controlArgument(), "-o", "ProxyCommand=false", "-o", "BatchMode=yes",
		"-T", "--", m.target.Host, "/bin/sh")
	// The user's own shell gets no script, since csh and others quote differently and have other exit codes.
	cmd.Stdin = strings.NewReader("echo " + outputMark + "; " + quote(argv...) + " </dev/null\n")
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var err error
	select {
	case m.sessions <- struct{}{}:
		err = cmd.Run()
		<-m.sessions
	case <-ctx.Done():
	}

	noise, output, ran := bytes.Cut(stdout.Bytes(), []byte(outputMark+"\n"))
	var exit *exec.ExitError
	switch exited := errors.As(err, &exit); {
	case err == nil && ran:
		return output, nil
	case ctx.Err() != nil:
		return output, fmt.Errorf("%s on %s: %w", argv[0], m.target.Host, ctx.Err())
	case err != nil && !exited:
		return output, fmt.Errorf("%s on %s: %w", argv[0], m.target.Host, err)
	case m.ending(): // ssh's own exit code, 255, may also be the program's
		return output, m.dropped()
	case !ran:
		return nil, &failure{
			target: m.target, problem: "the node runs no commands", words: []string{printable(string(noise) + stderr.String())},
			fix: "give the user a shell, and the key no forced command",
		}
	}
	return output, &ExitError{Program: argv[0], Code: exit.ExitCode(), Stderr: printable(stderr.String())}
}

var plainWord = regexp.MustCompile(`^[\w/][\w./@:,+-]*$`)

// quote spells arguments so that sh reads them back as they are.
func quote(argv ...string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		if words[i] = arg; !plainWord.MatchString(arg) {
			words[i] = "'" + strings.ReplaceAll(arg, `'`, `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
