package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const defaultSocket = "/var/run/docker.sock"

// ssh puts these names into the user's ProxyCommand, which a shell runs.
var (
	plainHost = regexp.MustCompile(`^[\pL\pN_:][\pL\pN_.:%+-]*$`)
	plainUser = regexp.MustCompile(`^[\pL\pN_.][\pL\pN_.@+\\-]*$`)
)

// Target is how to reach a node, whatever the environment of the process that uses it.
type Target struct {
	// Host is a name, an address or an alias of the user's ssh configuration,
	// which also supplies User and Port where they are zero.
	Host string `json:"host"`
	User string `json:"user,omitempty"`
	Port int    `json:"port,omitempty"`
	// Socket is the Docker daemon's, on the node.
	Socket string `json:"socket"`
	// Program and Agent are the ssh and the SSH_AUTH_SOCK of the process that
	// called Parse. One that is gone gives way to the current process's own.
	Program string `json:"program,omitempty"`
	Agent   string `json:"agent,omitempty"`
}

// Parse reads ssh://[USER@]HOST[:PORT][/SOCKET].
func Parse(host string) (Target, error) {
	t, err := parseURL(strings.TrimSpace(host))
	if err != nil {
		return Target{}, fmt.Errorf("%w; write ssh://[USER@]HOST[:PORT][/SOCKET]", err)
	}
	if program, err := exec.LookPath("ssh"); err == nil {
		t.Program, _ = filepath.Abs(program)
	}
	if agent := os.Getenv("SSH_AUTH_SOCK"); agent != "" {
		t.Agent, _ = filepath.Abs(agent)
	}
	return t, nil
}

func parseURL(text string) (Target, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "ssh" || u.Hostname() == "" || strings.ContainsAny(text, "?#") {
		return Target{}, fmt.Errorf("%q is not an SSH address", text)
	}
	if _, has := u.User.Password(); has {
		return Target{}, errors.New("an SSH address can't have a password, since tfrun logs in with keys")
	}
	t := Target{Host: u.Hostname(), User: u.User.Username(), Socket: cmp.Or(strings.TrimRight(u.Path, "/"), defaultSocket)}
	if !plainHost.MatchString(t.Host) || strings.Contains(t.Host, ":") && u.Host[0] != '[' {
		return Target{}, fmt.Errorf("%q is not a host's name or address", t.Host)
	}
	if t.User != "" && !plainUser.MatchString(t.User) {
		return Target{}, fmt.Errorf("%q is not a user's name", t.User)
	}
	// ssh ends the whole connection on a path with a NUL.
	if strings.ContainsFunc(t.Socket, func(r rune) bool { return r < ' ' }) {
		return Target{}, fmt.Errorf("%q is not a socket's path", t.Socket)
	}
	if u.Port() != "" {
		if t.Port, err = strconv.Atoi(u.Port()); err != nil || t.Port < 1 || t.Port > 65535 {
			return Target{}, fmt.Errorf("the port %s is not between 1 and 65535", u.Port())
		}
	}
	return t, nil
}

// String gives the address that Parse reads.
func (t Target) String() string {
	u := url.URL{Scheme: "ssh", Host: strings.TrimSuffix(net.JoinHostPort(t.Host, strconv.Itoa(t.Port)), ":0")}
	if t.User != "" {
		u.User = url.User(t.User)
	}
	if t.Socket != defaultSocket {
		u.Path = t.Socket
	}
	return u.String()
}

// destination is the end of ssh's arguments.
func (t Target) destination() []string {
	var args []string
	if t.User != "" {
		args = append(args, "-l", t.User)
	}
	if t.Port != 0 {
		args = append(args, "-p", strconv.Itoa(t.Port))
	}
	return append(args, "--", t.Host)
}

// suggest spells a command for the user, for ssh or a program that takes its arguments.
func (t Target) suggest(program string) string {
	if t.Port != 0 {
		program += " -p " + strconv.Itoa(t.Port)
	}
	return "`" + program + " " + quote(strings.TrimPrefix(t.User+"@"+t.Host, "@")) + "`"
}

func (t Target) program() (string, error) {
	if program, err := exec.LookPath(t.Program); err == nil {
		return program, nil
	}
	return exec.LookPath("ssh")
}

func (t Target) environ() []string {
	// BatchMode doesn't reach the ssh of a jump host, which could open a dialog.
	environ := append(os.Environ(), "SSH_ASKPASS_REQUIRE=never", "SSH_ASKPASS=false")
	if agent, err := net.Dial("unix", t.Agent); err == nil {
		_ = agent.Close()
		environ = append(environ, "SSH_AUTH_SOCK="+t.Agent)
	}
	return environ
}
