package gpu

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"unicode"
)

// Program is what this package asks about the cards.
const Program = "nvidia-smi"

// wslProgram is on the PATH of a WSL terminal, but not of an SSH session, sudo or a service.
const wslProgram = "/usr/lib/wsl/lib/" + Program

// The exit codes that aren't plain failures.
const (
	exitBadInfoROM = 14 // a warning: the card still computes
	exitNotFound   = 127
)

// What nvidia-smi says of a card in trouble.
const (
	lostCard   = "GPU is lost"
	noHandle   = "device handle"
	needsReset = "GPU requires reset"
)

func ask(ctx context.Context, shell Shell, args ...string) (string, error) {
	out, err := shell(ctx, append([]string{Program}, args...)...)
	if isMissing(err) {
		out, err = shell(ctx, append([]string{wslProgram}, args...)...)
	}
	if exitedWith(err, exitBadInfoROM) {
		err = nil
	}
	return string(out), err
}

func query(ctx context.Context, shell Shell, what string) (string, error) {
	return ask(ctx, shell, what, "--format=csv,noheader,nounits")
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
	return errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) || exitedWith(err, exitNotFound)
}

func exitedWith(err error, code int) bool {
	var exit interface{ ExitCode() int }
	return errors.As(err, &exit) && exit.ExitCode() == code
}

func mentionsLostCard(words string) bool {
	return strings.Contains(words, lostCard) || strings.Contains(words, noHandle)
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
	case strings.Contains(words, needsReset):
		fix = "reset the card with `sudo nvidia-smi --gpu-reset`, or reboot"
	case mentionsLostCard(words):
		fix = "a card has stopped answering; look for Xid errors in dmesg, and reboot"
	}
	return fmt.Errorf("%s failed, so the GPUs are unknown: %w\nTo fix it: %s", Program, err, fix)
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
