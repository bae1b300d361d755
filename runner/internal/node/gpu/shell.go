package gpu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
	"unicode"
)

// Shell runs a program on the machine that has the cards. It returns stdout
// even if the program fails, and then an error with the words of stderr. For a
// missing program, that wraps exec.ErrNotFound or an error whose ExitCode is 127.
type Shell func(ctx context.Context, argv ...string) (stdout []byte, err error)

// localTimeout is generous, because nvidia-smi wakes each card unless the driver is kept loaded.
const localTimeout = 30 * time.Second

// Local is the shell of this machine.
var Local Shell = func(ctx context.Context, argv ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, localTimeout, fmt.Errorf("no answer in %s", localTimeout))
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	// A process that is stuck in the driver outlives SIGKILL, so Run may never return.
	done := make(chan error, 1)
	go func() { done <- cmd.Run() }()
	select {
	case <-ctx.Done():
	case err := <-done:
		switch {
		case err == nil || errors.Is(err, exec.ErrWaitDelay):
			return stdout.Bytes(), nil
		case ctx.Err() == nil:
			return stdout.Bytes(), withWords(err, stderr.String())
		}
	}
	return nil, context.Cause(ctx)
}

const program = "nvidia-smi"

func query(ctx context.Context, shell Shell, what string) (string, error) {
	out, err := shell(ctx, program, what, "--format=csv,noheader,nounits")
	return string(out), err
}

// rows splits each line at its commas.
func rows(output string) [][]string {
	var all [][]string
	for line := range strings.Lines(output) {
		fields := strings.Split(line, ",")
		for i, field := range fields {
			fields[i] = strings.TrimSpace(field)
		}
		all = append(all, fields)
	}
	return all
}

// isKnown is false for the stand-ins for a value: N/A, [N/A], [Insufficient Permissions] and the like.
func isKnown(field string) bool {
	return field != "" && field != "N/A" && !strings.HasPrefix(field, "[")
}

func isMissing(err error) bool {
	var exit interface{ ExitCode() int }
	return errors.Is(err, exec.ErrNotFound) || errors.As(err, &exit) && exit.ExitCode() == 127
}

// broken is the error for an nvidia-smi that is there and doesn't work.
func broken(err error, output string) error {
	err = withWords(err, output)
	fix := "check that the NVIDIA driver is installed and loaded, and that `nvidia-smi` works by itself"
	switch words := err.Error(); {
	case errors.Is(err, context.Canceled):
		return err
	case strings.Contains(words, "version mismatch"):
		fix = "the driver was updated while in use; reboot, or reload its kernel modules"
	case strings.Contains(words, "Insufficient Permissions"):
		fix = "give this user access to /dev/nvidia*, usually through the group video"
	case strings.Contains(words, lostCard), strings.Contains(words, "device handle"):
		fix = "a card has stopped answering; look for Xid errors in dmesg, and reboot"
	}
	return fmt.Errorf("%s failed, so the GPUs are unknown: %w\nTo fix it: %s", program, err, fix)
}

func withWords(err error, output string) error {
	if words := oneLine(output); words != "" {
		return fmt.Errorf("%w: %s", err, words)
	}
	return err
}

// oneLine makes another program's text short, and harmless to a terminal.
func oneLine(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.400s", strings.ToValidUTF8(strings.Join(words, " "), "?"))
}
