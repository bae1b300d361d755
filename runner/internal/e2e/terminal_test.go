package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// terminal is a command on a terminal of its own.
type terminal struct {
	*command
	// keyboard takes what the user types. Closing it closes the terminal.
	keyboard *os.File
	drained  chan struct{}
}

// inTerminal launches a prepared program. All that it shows counts as its stdout.
func (f *fixture) inTerminal(cmd *exec.Cmd) *terminal {
	f.Helper()
	blocking, tty, err := pty.Open()
	f.must(err)
	defer blocking.Close()
	defer tty.Close()
	// Only a non-blocking file can be closed while it is being read.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	f.must(err)
	f.must(unix.SetNonblock(fd, true))
	keyboard := os.NewFile(uintptr(fd), "terminal")
	f.Cleanup(func() { _ = keyboard.Close() })

	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	term := &terminal{command: f.launch(cmd), keyboard: keyboard, drained: make(chan struct{})}
	go func() {
		_, _ = io.Copy(&term.stdout, keyboard)
		close(term.drained)
	}()
	return term
}

const ctrlC, ctrlZ = "\x03", "\x1a"

func (t *terminal) press(keys string) {
	t.f.Helper()
	_, err := t.keyboard.WriteString(keys)
	t.f.must(err)
}

// screen waits for that exit code, and gives all that was shown.
func (t *terminal) screen(code int) string {
	t.f.Helper()
	t.exits(code)
	t.f.until("the terminal's last output", func() bool { return closed(t.drained) })
	return strings.ReplaceAll(t.stdout.String(), "\r\n", "\n")
}

func TestColourOnlyOnATerminal(t *testing.T) {
	f := onProcess(t)
	file := f.file(job("paint", role("PS", 1, "echo serving; mark ps; idle"), role("Worker", 1, "await ps; echo training")))

	screen := f.inTerminal(f.prepare(f.binary, "up", file)).screen(0)
	ps := f.matches(screen, `\x1b\[(\d+)mps-0     \|\x1b\[0m serving\n`)
	worker := f.matches(screen, `\x1b\[(\d+)mworker-0 \|\x1b\[0m training\n`)
	if ps[0] == worker[0] {
		f.Errorf("both replicas have the colour %s", ps[0])
	}

	piped := f.run(0, "up", file).text()
	f.setenv("NO_COLOR=1")
	for _, text := range []string{piped, f.inTerminal(f.prepare(f.binary, "up", file)).screen(0)} {
		f.contains(text, "worker-0 | training\n")
		f.lacks(text, "\x1b")
	}
}

func TestProgressBarsStayReadable(t *testing.T) {
	onBoth(t, func(f *fixture) {
		up := f.start("up", f.file(job("bars", role("Worker", 1,
			`printf '10%%\r20%%\r'; await seen; printf '90%%\r100%%\ndos\r\nno newline'`))))
		// A bar is shown before its line ends, but Docker holds back the first 16 KiB of a line.
		if f.host == nil {
			up.prints("worker-0 | 20%\n")
		}
		f.mark("seen")
		r := up.exits(0)
		f.contains(r.stdout, "worker-0 | 100%\nworker-0 | dos\nworker-0 | no newline\n")
		f.lacks(r.stdout, "\r")
		f.equal("the stored log", f.ok("logs", "bars", "worker-0"), "10%\r20%\r90%\r100%\ndos\r\nno newline")
	})
}

func TestLogsCannotCommandTheTerminal(t *testing.T) {
	f := onProcess(t)
	file := f.file(job("noisy", role("Worker", 1, `printf '\033[2J\033]0;title\007cleared\n'; exit 1`)))
	screen := f.inTerminal(f.prepare(f.binary, "up", file)).screen(1)
	f.contains(screen, "cleared\n")
	f.lacks(screen, "\x1b[2J", "\x1b]", "\a")
}

func TestClosingTheTerminalHarmsNothing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		for name, line := range map[string]string{"detached": `"$0" up -d "$1" && echo submitted && read -r _`, "attached": `exec "$0" up "$1"`} {
			file := f.file(job(name, role("Worker", 1, "echo submitted; await "+name+"; echo finished")))
			term := f.inTerminal(f.prepare("sh", "-c", line, f.binary, file))
			term.prints("submitted")
			f.must(term.keyboard.Close())
			term.wait()

			// No other tfrun runs until the end, since it would replace a supervisor that had died.
			f.mark(name)
			f.until("the run's own end", func() bool { return len(f.processes()) == 0 })
			f.equal("the phase", f.status(name).Phase, "Succeeded")
			f.equal("the log", f.ok("logs", name, "worker-0"), "submitted\nfinished\n")
		}
	})
}

func TestCtrlCCancels(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		term := f.inTerminal(f.prepare(f.binary, "up", f.file(job("polite",
			role("Worker", 2, `trap 'echo saved; exit 0' TERM; mark $REPLICA; idle`)))))
		f.await("worker-0", "worker-1")
		term.press(ctrlC)
		f.contains(term.screen(130), "saved", "Cancelled")
		f.nothingLeft()

		s := f.status("polite")
		failed := conditionOf(s.Conditions, "Failed")
		f.equal("the verdict", []any{s.Phase, s.ExitCode, failed.Status, failed.Reason}, []any{"Cancelled", new(130), "True", "Cancelled"})
		f.equal("phases", s.phases(), map[string]string{"worker-0": "Stopped", "worker-1": "Stopped"})
	})
}

func TestSecondCtrlCKills(t *testing.T) {
	onBoth(t, func(f *fixture) {
		worker := role("Worker", 1, `trap 'mark asked' TERM; mark ready; await never`)
		worker.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		term := f.inTerminal(f.prepare(f.binary, "up", f.file(job("stubborn", worker))))
		f.await("ready")
		term.press(ctrlC)
		f.await("asked")
		f.equal("the replica during its grace", f.status("stubborn").replica("worker-0").exitCodes(), []int{-1})

		term.press(ctrlC)
		term.screen(130)
		f.nothingLeft()
		f.equal("exit codes", f.status("stubborn").replica("worker-0").exitCodes(), []int{137})
	})
}

func TestCtrlZStallsNothing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		if !exists("/proc/self/stat") {
			f.Skip("seeing that a process has stopped needs /proc")
		}
		term := f.inTerminal(f.prepare(f.binary, "up", f.file(job("paused", flood()))))
		term.prints("ready")
		term.press(ctrlZ)
		f.until("up to stop", func() bool {
			return strings.Contains(f.read(fmt.Sprintf("/proc/%d/stat", term.cmd.Process.Pid)), ") T ")
		})
		f.survivesFlood("paused")

		term.signal(syscall.SIGCONT)
		f.equal("lines shown afterwards", strings.Count(term.screen(0), floodLine), floodLines)
	})
}
