package ssh

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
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

// masterOptions outrank the user's configuration. None is about keys, routes or trust.
var masterOptions = []string{
	"BatchMode=yes", "ConnectTimeout=10", "ConnectionAttempts=1",
	"ServerAliveInterval=2", "ServerAliveCountMax=3",
	"ControlMaster=yes", "ControlPersist=no",
	// This would clear a -L too, so the socket is forwarded once the master is up.
	"ClearAllForwardings=yes", "ExitOnForwardFailure=yes",
	"StreamLocalBindUnlink=yes", "StreamLocalBindMask=0177",
	"RemoteCommand=none", "RequestTTY=no", "PermitLocalCommand=no", "VisualHostKey=no",
	"LogLevel=DEBUG1", // see journal
}

// master is one ssh process, and so one connection.
type master struct {
	target   Target
	program  string
	dir      string
	journal  *journal
	ended    chan struct{}
	sessions chan struct{}
	diagnosis
}

func (m *master) controlPath() string { return filepath.Join(m.dir, "control") }
func (m *master) dockerPath() string  { return filepath.Join(m.dir, "docker") }

// connect returns a master that has logged in, and lasts no longer than life.
func connect(life context.Context, t Target) (*master, error) {
	program, err := t.program()
	if err != nil {
		return nil, &failure{target: t, problem: "there is no ssh on the PATH", fix: "install the OpenSSH client"}
	}
	m := &master{target: t, program: program, journal: newJournal(), ended: make(chan struct{}), sessions: make(chan struct{}, sessions)}
	stop, err := m.start(life)
	if err != nil {
		return nil, &failure{target: t, problem: "can't start ssh: " + err.Error()}
	}
	if err := m.awaitLogin(); err != nil {
		stop()
		<-m.ended
		return nil, err
	}
	return m, nil
}

func (m *master) start(life context.Context) (stop func(), err error) {
	args := []string{"-N"}
	for _, option := range masterOptions {
		args = append(args, "-o", option)
	}
	// An ssh before 8.7 refuses this option, and IgnoreUnknown would displace the user's own.
	const foreground = "ForkAfterAuthentication=no"
	if m.command(life, m.program, "-o", foreground, "-V").Run() == nil {
		args = append(args, "-o", foreground)
	}
	// TMPDIR is often too long for a socket's path.
	if m.dir, err = os.MkdirTemp("/tmp", "tfrun-ssh-"); err != nil {
		if m.dir, err = os.MkdirTemp("", "tfrun-ssh-"); err != nil {
			return nil, err
		}
	}
	args = append(append(args, "-S", m.controlPath()), m.target.destination()...)

	cmd := m.command(context.WithoutCancel(life), "/bin/sh", append([]string{"-c", masterScript, "tfrun-ssh", m.dir, m.program}, args...)...)
	cmd.Stderr = m.journal
	leash, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = os.Remove(m.dir)
		return nil, err
	}
	stop = func() { _ = leash.Close() }
	forget := context.AfterFunc(life, stop)
	go func() {
		_ = cmd.Wait() // the journal says why
		forget()
		_ = os.RemoveAll(m.dir) // in case someone killed the script
		close(m.ended)
	}()
	return stop, nil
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
	// Under StrictHostKeyChecking=no, ssh logs in despite a changed key, and
	// drops the forwardings of its command line. Ours must not get around that.
	select {
	case <-m.journal.loggedIn:
	case <-time.After(newsTime):
	}
	if words := m.journal.words(); mentions(words, changedKey) {
		return explainLogin(m.target, words)
	}
	return nil
}

// dropped is the error of a master that has ended.
func (m *master) dropped() error {
	return &failure{target: m.target, kind: ErrDown, problem: "the connection was lost", words: m.journal.words(), fix: checkRoute(m.target)}
}

// ending says whether the master has ended, or does so in a moment. It is for after a failure.
func (m *master) ending() bool {
	if control, err := m.dialControl(context.Background(), newsTime); err == nil {
		_ = control.Close()
		return false
	}
	select {
	case <-m.ended:
	case <-time.After(newsTime):
	}
	return true
}
