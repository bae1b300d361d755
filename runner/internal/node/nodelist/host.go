package nodelist

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// These forms keep every part of a host from being taken for an option of ssh, or for shell syntax.
var (
	nameForm   = regexp.MustCompile(`^\w[\w.-]*$`)
	userForm   = regexp.MustCompile(`^\w[\w.@-]*$`)
	socketForm = regexp.MustCompile(`^[\w./@+-]*$`)
	notInName  = regexp.MustCompile(`[^\w.-]+`)
)

const hostForms = "write it like gpu-a, ssh://me@gpu-a:22 or unix:///var/run/docker.sock"

// host is where a node's engine is. One without a name is a socket on this machine.
type host struct{ user, name, port, socket string }

func parseHost(text string) (host, error) {
	scheme, rest, hasScheme := strings.Cut(text, "://")
	switch {
	case !hasScheme:
		return parseSSH(text)
	case strings.EqualFold(scheme, "ssh"):
		return parseSSH(rest)
	case !strings.EqualFold(scheme, "unix"):
		return host{}, fmt.Errorf("the scheme %s is not supported; %s", document.Quote(scheme), hostForms)
	case !path.IsAbs(rest) || path.Clean(rest) == "/" || strings.ContainsFunc(rest, unicode.IsControl):
		return host{}, fmt.Errorf("%s is not the absolute path of a socket; %s", document.Quote(rest), hostForms)
	}
	return host{socket: path.Clean(rest)}, nil
}

func parseSSH(text string) (host, error) {
	var h host
	authority, socket, _ := strings.Cut(text, "/")
	if h.socket = path.Clean("/" + socket); h.socket == "/" {
		h.socket = ""
	}
	at := strings.LastIndex(authority, "@")
	h.user, h.name = authority[:max(at, 0)], authority[at+1:]
	hasPort := false
	if i := strings.LastIndex(h.name, ":"); i > strings.LastIndex(h.name, "]") && !isIP(h.name) {
		h.name, h.port, hasPort = h.name[:i], h.name[i+1:], true
	}
	if inner := strings.Trim(h.name, "[]"); h.name == "["+inner+"]" && isIP(inner) {
		h.name = inner
	}
	port, badPort := strconv.ParseUint(h.port, 10, 16)

	switch {
	case strings.Contains(h.user, ":"):
		return h, errors.New("a host can't have a password; remove it, and log in with an SSH key")
	case strings.HasPrefix(h.user, "-") || strings.HasPrefix(h.name, "-"):
		return h, fmt.Errorf(`%s has a host or user that starts with "-", which ssh would take for an option; put options in ~/.ssh/config`, document.Quote(text))
	case strings.ContainsFunc(text, unicode.IsSpace):
		return h, fmt.Errorf(`%s is more than one word; give just the host, and anything else as fields of an entry under "nodes:"`, document.Quote(text))
	case at >= 0 && !userForm.MatchString(h.user):
		return h, fmt.Errorf("%s is not a user name; use letters, digits and . _ -, or set User in ~/.ssh/config", document.Quote(h.user))
	case !isAddress(h.name):
		return h, fmt.Errorf("%s is not a host name or IP address; %s", document.Quote(h.name), hostForms)
	case hasPort && (badPort != nil || port == 0):
		return h, fmt.Errorf("%s is not a port; use a number from 1 to 65535", document.Quote(h.port))
	case !socketForm.MatchString(h.socket):
		return h, fmt.Errorf("ssh can't forward the socket %s; use a path of letters, digits and . _ - /", document.Quote(h.socket))
	case hasPort:
		h.port = strconv.FormatUint(port, 10)
	}
	return h, nil
}

func isIP(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.Zone() == ""
}

// isName counts apart from the pattern, where a count would slow every start of tfrun.
func isName(text string) bool { return len(text) <= 253 && nameForm.MatchString(text) }

func isAddress(text string) bool { return isName(text) || isIP(text) }

func (h host) String() string {
	if h.name == "" {
		return "unix://" + h.socket
	}
	text := h.name
	if strings.Contains(text, ":") {
		text = "[" + text + "]"
	}
	if h.user != "" {
		text = h.user + "@" + text
	}
	if h.port != "" {
		text += ":" + h.port
	}
	return "ssh://" + text + h.socket
}

// identity is equal for the ways to write one engine, whoever logs in.
func (h host) identity() string {
	if h.user = ""; h.port == "22" {
		h.port = ""
	}
	return h.String()
}

// nodeName is for a node that is given no name.
func (h host) nodeName() string {
	name := cmp.Or(h.name, h.socket)
	if h.port != "" && h.port != "22" {
		name += "-" + h.port
	}
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(name, "-"), "-."), "local")
}
