package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// command is a tfrun that has been started.
type command struct {
	f              *fixture
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
}

// result is how a command ended. Its code is -1 if a signal killed it.
type result struct {
	code           int
	stdout, stderr string
}

func (r result) text() string { return r.stdout + r.stderr }

// output can be read while it is written.
type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// run runs tfrun, and ends the test unless it exits with that code.
func (f *fixture) run(code int, args ...string) result {
	f.Helper()
	return f.start(args...).exits(code)
}

// ok runs a tfrun that must succeed, and gives its standard output.
func (f *fixture) ok(args ...string) string {
	f.Helper()
	return f.run(0, args...).stdout
}

// up runs a job to its end, which must have that exit code.
func (f *fixture) up(code int, m *manifest, flags ...string) result {
	f.Helper()
	return f.run(code, append([]string{"up", f.file(m)}, flags...)...)
}

// detach submits a job, and gives its run id.
func (f *fixture) detach(m *manifest, flags ...string) string {
	f.Helper()
	return strings.TrimSpace(f.up(0, m, append([]string{"-d"}, flags...)...).stdout)
}

// start starts tfrun, and doesn't wait.
func (f *fixture) start(args ...string) *command {
	f.Helper()
	return f.launch(f.prepare(f.binary, args...))
}

// prepare sets any program up to run as the fixture's user.
func (f *fixture) prepare(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	if f.containerd != nil {
		cmd = f.containerd.Command(f.dir, program, args...)
	} else if f.host != nil {
		cmd = f.host.Command(program, args...)
	}
	cmd.Dir, cmd.Env = f.dir, slices.Clone(f.env)
	return cmd
}

// launch starts a prepared program, and collects the outputs that lead nowhere else.
func (f *fixture) launch(cmd *exec.Cmd) *command {
	f.Helper()
	c := &command{f: f, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &c.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &c.stderr
	}
	f.must(cmd.Start())
	f.started = append(f.started, c)
	go func() {
		_ = cmd.Wait()
		close(c.done)
	}()
	return c
}

// wait waits until the command has exited and nobody holds its outputs open.
func (c *command) wait() result {
	c.f.Helper()
	select {
	case <-c.done:
	case <-time.After(patience):
		c.f.Fatalf("%s has not ended. It printed:\n%s%s", c.cmd, &c.stdout, &c.stderr)
	}
	return result{code: c.cmd.ProcessState.ExitCode(), stdout: c.stdout.String(), stderr: c.stderr.String()}
}

// exits is wait, and ends the test on any other exit code.
func (c *command) exits(code int) result {
	c.f.Helper()
	r := c.wait()
	if r.code != code {
		c.f.Fatalf("%s: %s, want %d. It printed:\n%s", c.cmd, c.cmd.ProcessState, code, r.text())
	}
	return r
}

func (c *command) ended() bool { return closed(c.done) }

func closed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// prints waits until some text is on either output.
func (c *command) prints(text string) {
	c.f.Helper()
	printed := func() bool { return strings.Contains(c.stdout.String()+c.stderr.String(), text) }
	if eventually(func() bool { return printed() || c.ended() }); !printed() {
		c.f.Fatalf("%s did not print %q, only:\n%s%s", c.cmd, text, &c.stdout, &c.stderr)
	}
}

func (c *command) signal(signal os.Signal) {
	c.f.Helper()
	c.f.must(c.cmd.Process.Signal(signal))
}
