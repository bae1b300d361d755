package docker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"github.com/docker/docker/client"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/node/ssh"
)

// Link reaches another machine. An *ssh.Link is one.
type Link interface {
	// DialDocker connects to its daemon.
	DialDocker(ctx context.Context) (net.Conn, error)
	// DialTCP connects from that machine to an address.
	DialTCP(ctx context.Context, address string) (net.Conn, error)
}

// OpenRemote returns a handle on the daemon behind a link, which stays the
// caller's to close. name is for messages, and configDir is Endpoint.ConfigDir.
func OpenRemote(name string, link Link, configDir string) (*Engine, error) {
	return newEngine(Endpoint{Host: name, ConfigDir: configDir}, link, "")
}

// openSSH returns a handle with a link of its own.
func openSSH(endpoint Endpoint) (*Engine, error) {
	if endpoint.SSH == nil {
		if err := endpoint.completeHost(); err != nil {
			return nil, err
		}
	}
	link := ssh.Open(*endpoint.SSH)
	e, err := OpenRemote(endpoint.Host, link, endpoint.ConfigDir)
	if err == nil {
		e.ownLink = link
	}
	return e, err
}

// linkError lets explain find a link's own words inside the client's.
type linkError struct{ error }

func (e linkError) Unwrap() error { return e.error }

// throughLink sends a client's requests over a link, and past any HTTP_PROXY.
func throughLink(link Link, transport *http.Transport) client.Opt {
	return func(c *client.Client) error {
		err := client.WithHost("http://" + client.DummyHost)(c)
		transport.Proxy = nil
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := link.DialDocker(ctx)
			if err != nil {
				return nil, linkError{err}
			}
			return conn, nil
		}
		return err
	}
}

// dialRemote connects to a pod from the daemon's machine.
func (e *Engine) dialRemote(ctx context.Context, address string) (net.Conn, error) {
	info, err := e.knownInfo(ctx)
	if err != nil {
		return nil, e.explain(err)
	}
	// These keep their networks apart from the machine's, where the address is something else's.
	if slices.Contains(info.SecurityOptions, "name=rootless") || info.OperatingSystem == "Docker Desktop" {
		return nil, engine.ErrNoRoute
	}
	conn, err := e.link.DialTCP(ctx, address)
	if errors.Is(err, ssh.ErrForbidden) {
		return nil, fmt.Errorf("%w: %w", engine.ErrNoRoute, err)
	}
	return conn, err
}
