package process

import (
	"context"
	"net"
	"strconv"
)

// Dial connects to a port of the loopback, which every container shares.
func (e *Engine) Dial(ctx context.Context, name string, port int) (net.Conn, error) {
	if _, err := e.running(name); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}
