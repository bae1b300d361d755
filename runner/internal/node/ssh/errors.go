package ssh

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// ErrDown marks a node that doesn't answer, or whose Docker daemon has stopped.
// Any other engine.ErrUnreachable is a refusal, which lasts until someone mends it.
var ErrDown = errors.New("the node is down")

// ErrForbidden marks a node whose sshd doesn't forward connections.
var ErrForbidden = errors.New("sshd forbids forwarding")

// errSlowLogin is an ErrDown whose sshd greeted, and then fell silent.
var errSlowLogin = fmt.Errorf("%w: its sshd is slow", ErrDown)

var loginTimeout = regexp.MustCompile(`^Connection to \S+ (port \d+ )?timed out`)

// failure is why a node can't be used.
type failure struct {
	target  Target
	kind    error // a sentinel, or nil
	problem string
	words   []string // ssh's own
	fix     string
}

func (f *failure) Error() string {
	text := f.target.String() + ": " + f.problem
	if len(f.words) > 0 {
		text += " (" + strings.Join(f.words, " ") + ")"
	}
	if f.fix != "" {
		text += "; " + f.fix
	}
	return text
}

func (f *failure) Is(target error) bool {
	return target == engine.ErrUnreachable || errors.Is(f.kind, target)
}

func checkRoute(t Target) string {
	return "check that the node is up, and that " + t.suggest("ssh") + " works"
}

// explainLogin reads the last words of an ssh that didn't log in.
func explainLogin(t Target, words []string) error {
	const changedKey = "HOST IDENTIFICATION HAS CHANGED"
	f := &failure{target: t, words: words}
	switch {
	case mentions(words, changedKey):
		f.problem, f.fix = "the host key has changed", "if you know why, remove the old key with `ssh-keygen -R`, and accept the new one with "+t.suggest("ssh")
		f.words = slices.DeleteFunc(words, func(line string) bool {
			return !mentions([]string{line}, changedKey, "Offending", "ssh-keygen", "SHA256:", "verification failed")
		})
	case mentions(words, "REVOKED HOST KEY"):
		f.problem, f.fix = "the host key is revoked", "ask whoever runs the node to give it a new one"
	case mentions(words, "Host key verification failed"):
		f.problem, f.fix = "the host key is not known", "run "+t.suggest("ssh")+" once, check the fingerprint and accept it"
	case mentions(words, "Permission denied (", "Too many authentication failures", "No more authentication methods"):
		f.problem, f.fix = "the login was refused", "check the user's name, load your key with `ssh-add`, or install it with "+t.suggest("ssh-copy-id")
	case mentions(words, "Could not resolve hostname"):
		f.kind, f.problem, f.fix = ErrDown, "the name is not known", "check its spelling, or give it a HostName in ~/.ssh/config"
	case mentions(words, "administratively prohibited"):
		f.kind, f.problem, f.fix = ErrForbidden, "the jump host forbids forwarding", "set `AllowTcpForwarding yes` in its sshd_config"
	case slices.ContainsFunc(words, loginTimeout.MatchString) && !mentions(words, "banner exchange"):
		f.kind, f.problem, f.fix = errSlowLogin, "the login stalls", checkRoute(t)
	case mentions(words, "connect to host", "timed out", "not responding", "Connection closed", "Connection reset", "Broken pipe", "kex_exchange_identification"):
		f.kind, f.problem, f.fix = ErrDown, "can't connect", checkRoute(t)
	default:
		f.problem, f.fix = "ssh failed", "check that "+t.suggest("ssh")+" works with no prompt"
	}
	return f
}

func mentions(lines []string, phrases ...string) bool {
	text := strings.Join(lines, "\n")
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
