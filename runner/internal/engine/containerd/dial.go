//go:build linux

package containerd

import (
	"cmp"
	"context"
	"net"
	"strconv"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Dial connects to a pod from this machine, which is on every run's bridge.
func (h *handle) Dial(ctx context.Context, name string, port int) (_ net.Conn, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	c, err := h.running(ctx, name)
	if err != nil {
		return nil, err
	}
	address := c.Labels[labelAddress]
	if address != "" {
		// Without the bridge, the same address would lead to some other machine.
		if _, here := bridgeSubnet(bridgeName(c.id.Run)); !here {
			return nil, engine.ErrNoRoute
		}
	}
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(cmp.Or(address, loopback.String()), strconv.Itoa(port)))
}
