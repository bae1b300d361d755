package ssh

import (
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/tfrun/tfrun/runner/internal/inherited"
)

//go:embed master.sh
var masterScript string

const (
	// loginTime covers what ConnectTimeout doesn't, such as an agent that hangs.
	loginTime = 30 * time.Second
	// newsTime is how long word of a failure may lag behind the failure itself.
	newsTime = 500 * time.Millisecond
	// sessions stays under sshd's default MaxSessions. Forwarded connections don't count.
	sessions = 8
)

// master is one ssh process, and so one connection.
type master struct {
	target   Target
	program  string
	dir      string
	journal  *journal
	stop     func()
	ended    chan struct{}
	sessions chan struct{}
	diagnosis
}

func (m *master) controlPath() string { return filepath.Join(m.dir, "control") }
func (m *master) dockerPath() string  { return filepath.Join(m.dir, "docker") }

// controlArgument keeps ssh from reading tokens such as %h in the path.
func (m *master) controlArgument() string { return strings.ReplaceAll(m.controlPath(), "%", "%%") }

// connect returns a master that has logged in, and lasts no longer than life.
func connect(life context.Context, t Target) (*master, error) {
	m, err := logIn(life, t, usualSilence)
	// ssh bounds each step of a login by the same silence, and an sshd that waits for DNS or LDAP takes longer.
	if errors.Is(err, errSlowLogin) {
		return logIn(life, t, loginTime)
	}
	return m, err
}

func logIn(life context.Context, t Target, silence time.Duration) (*master, error) {
	program, err := t.program()
	if err != nil {
		return nil, &failure{target: t, problem: "there is no ssh on the PATH", fix: "install the OpenSSH client"}
	}
	m := &master{target: t, program: program, journal: newJournal(), ended: make(chan struct{}), sessions: make(chan struct{}, sessions)}
	if err := m.start(life, m.options(life, silence)); err != nil {
		return nil, &failure{target: t, problem: "can't start ssh: " + err.Error()}
	}
	if err := m.awaitLogin(); err != nil {
		m.stop()
		<-m.ended
		return nil, err
	}
	return m, nil
}

func (m *master) start(life context.Context, args []string) (err error) {
	// TMPDIR is often too long for a socket's path.
	if m.dir, err = os.MkdirTemp("/tmp", "tfrun-ssh-"); err != nil {
		if m.dir, err = os.MkdirTemp("", "tfrun-ssh-"); err != nil {
			return err
		}
	}
	args = append(append(args, "-S", m.controlArgument()), m.target.destination()...)

	cmd := m.command(context.WithoutCancel(life), "/bin/sh", append([]string{"-c", masterScript, "tfrun-ssh", m.dir, m.program}, args...)...)
	cmd.Stderr = m.journal
	leash, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = os.Remove(m.dir)
		return err
	}
	m.stop = func() { _ = leash.Close() }
	forget := context.AfterFunc(life, m.stop)
	go func() {
		_ = cmd.Wait() // the journal says why
		forget()
		_ = os.RemoveAll(m.dir) // in case someone killed the script
		close(m.ended)
	}()
	return nil
}

// command prepares a process with no terminal, so that it can't prompt and
// gets no Ctrl-C, and with no descriptor but its standard streams.
func (m *master) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	for _, fd := range inherited.Leaked() {
		syscall.CloseOnExec(fd)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.WaitDelay = m.target.environ(), newsTime
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func (m *master) awaitLogin() error {
	ctx, cancel := context.WithTimeout(context.Background(), loginTime)
	defer cancel()
	// The control socket appears once ssh has logged in.
	for m.forwardSocket(ctx) != nil {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-m.ended:
			return explainLogin(m.target, m.journal.words())
		case <-ctx.Done():
			return &failure{target: m.target, kind: ErrDown, problem: "no login within " + loginTime.String(), words: m.journal.words(), fix: checkRoute(m.target)}
		}
	}
	return nil
}

// dropped is the error of a master that has ended.
func (m *master) dropped() error {
	return &failure{target: m.target, kind: ErrDown, problem: "the connection was lost", words: m.journal.words(), fix: checkRoute(m.target)}
}

// ending says whether the master has ended, or does so in a moment. It is for after a failure.
func (m *master) ending() bool {
	// Whatever cleans /tmp may take the sockets, and leave an ssh that nobody can reach.
	if missing(m.controlPath()) || missing(m.dockerPath()) {
		defer m.stop()
	} else if control, err := m.dialControl(context.Background(), newsTime); err == nil {
		_ = control.Close()
		return false
	}
	select {
	case <-m.ended:
	case <-time.After(newsTime):
	}
	return true
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, os.ErrNotExist)
}
