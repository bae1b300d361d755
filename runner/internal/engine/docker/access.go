package docker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/network"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Archive returns a path of a container as a tar.
func (e *Engine) Archive(ctx context.Context, name, file string) (io.ReadCloser, error) {
	file = path.Join("/", file)
	body, err := e.openStream(ctx, func(ctx context.Context) (io.ReadCloser, error) {
		body, _, err := e.api.CopyFromContainer(ctx, name, file)
		return body, err
	})
	return body, markNotFound(err, file+" in "+name)
}

// openStream gives a deadline to the start of an answer, and none to the rest.
func (e *Engine) openStream(ctx context.Context, open func(context.Context) (io.ReadCloser, error)) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	deadline := time.AfterFunc(quick, cancel)
	body, err := open(ctx)
	if !deadline.Stop() {
		err = context.DeadlineExceeded
	}
	if err != nil {
		cancel()
		return nil, e.explain(err)
	}
	return stream{body, cancel}, nil
}

type stream struct {
	io.ReadCloser
	cancel func()
}

func (s stream) Close() error {
	defer s.cancel()
	return s.ReadCloser.Close()
}

// Dial connects to a pod through the link, or else if its network is on one of
// this process's own interfaces.
func (e *Engine) Dial(ctx context.Context, name string, port int) (net.Conn, error) {
	address, err := e.podAddress(ctx, name)
	if err != nil {
		return nil, err
	}
	address = net.JoinHostPort(address, strconv.Itoa(port))
	if e.link != nil {
		return e.dialRemote(ctx, address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (e *Engine) podAddress(ctx context.Context, name string) (_ string, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	found, err := e.inspect(ctx, name)
	if err == nil && found.State.Running && found.HostConfig.NetworkMode.IsContainer() {
		found, err = e.inspect(ctx, found.HostConfig.NetworkMode.ConnectedContainer())
	}
	if err != nil {
		return "", err
	}
	if !found.State.Running {
		return "", fmt.Errorf("%s is not running", name)
	}
	if found.HostConfig.NetworkMode == network.NetworkHost {
		if e.link == nil {
			err = e.checkSameNetwork(ctx)
		}
		return "127.0.0.1", err
	}
	for _, endpoint := range found.NetworkSettings.Networks {
		n, err := e.api.NetworkInspect(ctx, endpoint.NetworkID, network.InspectOptions{})
		if err != nil {
			return "", err
		}
		if e.link != nil || bridgeIsHere(n) {
			return endpoint.IPAddress, nil
		}
	}
	return "", engine.ErrNoRoute
}

// checkSameNetwork checks that the daemon's loopback is this process's. A Unix
// socket doesn't prove it: either side may be in a container or a virtual machine.
func (e *Engine) checkSameNetwork(ctx context.Context) error {
	info, err := e.knownInfo(ctx)
	if err != nil {
		return err
	}
	bridge, err := e.defaultBridge(ctx)
	if err != nil {
		return err
	}
	if hostname, _ := os.Hostname(); !e.endpoint.local() || info.Name != hostname || !bridgeIsHere(bridge) {
		return engine.ErrNoRoute
	}
	return nil
}

// bridgeIsHere looks for a network's bridge among this process's interfaces.
// Without it, the same addresses would lead to some other machine.
func bridgeIsHere(n network.Inspect) bool {
	bridge, err := net.InterfaceByName(cmp.Or(n.Options["com.docker.network.bridge.name"], fmt.Sprintf("br-%.12s", n.ID)))
	if err != nil {
		return false
	}
	addrs, _ := bridge.Addrs()
	return slices.ContainsFunc(addrs, func(addr net.Addr) bool {
		own, err := netip.ParsePrefix(addr.String())
		return err == nil && slices.ContainsFunc(subnets(n), own.Overlaps)
	})
}
