package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/node/ssh"
)

const (
	// reachPatience outlasts two lost SYNs.
	reachPatience = 4 * time.Second
	// mostPorts bounds the connections of a large gang. A firewall seldom tells its ports apart.
	mostPorts = 4
)

// CheckPaths tries, from each machine, the given ports of each other one, by
// machine id. Nothing listens there yet, so a refusal is taken for an open path.
// It has an error for each pair that is blocked, and for each machine that can't try.
func (conns Conns) CheckPaths(ctx context.Context, ports map[string][]int) (blocked, unchecked []error) {
	results := make([]error, len(conns)*len(conns))
	_ = conns.Each(func(i int, from *Conn) error {
		return conns.Each(func(j int, to *Conn) error {
			if i != j {
				results[i*len(conns)+j] = from.reach(ctx, to, ports[to.ID])
			}
			return nil
		})
	})
	for i, err := range results {
		from, to := conns[i/len(conns)].Nodes[0], conns[i%len(conns)].Nodes[0]
		switch {
		case err == nil:
		case errors.Is(err, ssh.ErrForbidden), errors.Is(err, engine.ErrNoRoute), errors.Is(err, engine.ErrUnreachable):
			unchecked = append(unchecked, fmt.Errorf("can't check that %s reaches %s: %w", from, to, err))
		default:
			blocked = append(blocked, fmt.Errorf("%s can't reach %s: %w. Open TCP ports %d to %d between them, or correct the `address:` of %[2]s in the node list", from, to, err, FirstPort, LastPort))
		}
	}
	return blocked, unchecked
}

func (c *Conn) reach(ctx context.Context, to *Conn, ports []int) error {
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	if c.Remote() {
		dial = c.link.DialTCP
	} else if c.Interface == "" {
		return engine.ErrNoRoute // its daemon has another network than this process
	}
	ctx, cancel := context.WithTimeout(ctx, reachPatience)
	defer cancel()
	var dials errgroup.Group
	for _, port := range ports[:min(len(ports), mostPorts)] {
		dials.Go(func() error {
			address := netip.AddrPortFrom(to.Address, uint16(port)).String()
			conn, err := dial(ctx, address)
			switch {
			case err == nil:
				return conn.Close()
			case errors.Is(err, syscall.ECONNREFUSED):
				return nil
			case errors.Is(err, syscall.ETIMEDOUT), errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
				return fmt.Errorf("a connection to %s gets no answer", address)
			}
			return err
		})
	}
	return dials.Wait()
}
