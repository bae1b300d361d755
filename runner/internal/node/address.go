package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

const giveAddress = "give the node an `address:` in the node list"

// describeScript prints the user's home, the two ends of the SSH connection, and the machine's addresses.
const describeScript = `printf '%s\n%s\n' "$HOME" "$SSH_CONNECTION"; PATH=$PATH:/usr/sbin:/sbin; ip -o addr show 2>/dev/null || true`

// locate finds a remote machine's address: the declared one, or else the one
// that ssh reached. With only one machine, none is needed.
func (c *Conn) locate(ctx context.Context, declared string, needed bool) error {
	out, err := c.Shell(ctx, "sh", "-c", describeScript)
	if err != nil {
		return err
	}
	home, reached, interfaces := parseDescription(string(out))
	c.Home, c.Address = home, reached
	if declared != "" {
		if c.Address, err = lookUp(ctx, declared); err != nil {
			return err
		}
	} else if needed && (!reached.IsValid() || reached.IsLoopback()) {
		return errors.New("ssh doesn't show an address at which other machines reach it; " + giveAddress)
	}
	c.Interface = interfaces[c.Address]
	return nil
}

// parseDescription reads the output of describeScript.
func parseDescription(text string) (home string, reached netip.Addr, interfaces map[netip.Addr]string) {
	home, text, _ = strings.Cut(text, "\n")
	connection, text, _ := strings.Cut(text, "\n")
	if fields := strings.Fields(connection); len(fields) == 4 {
		reached, _ = netip.ParseAddr(fields[2])
	}
	interfaces = map[netip.Addr]string{}
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) >= 4 {
			if address, err := netip.ParseAddr(strings.Split(fields[3], "/")[0]); err == nil {
				interfaces[address] = fields[1]
			}
		}
	}
	return home, reached.Unmap(), interfaces
}

// locateHere finds this machine's address: the declared one, or else the one from which it would reach a peer.
func (c *Conn) locateHere(ctx context.Context, declared string, all []Finding) (err error) {
	peer := slices.IndexFunc(all, func(f Finding) bool { return f.Conn != c && f.Conn.Address.IsValid() })
	switch {
	case declared != "":
		c.Address, err = lookUp(ctx, declared)
	case peer < 0:
		c.Address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	default:
		c.Address, err = sourceFor(all[peer].Conn.Address)
	}
	interfaces, _ := net.Interfaces() // without its name, the frameworks choose for themselves
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs()
		for _, address := range addresses {
			if prefix, parseErr := netip.ParsePrefix(address.String()); parseErr == nil && prefix.Addr() == c.Address {
				c.Interface = candidate.Name
			}
		}
	}
	return err
}

// sourceFor asks the routing table. Connecting a UDP socket sends nothing.
func sourceFor(peer netip.Addr) (netip.Addr, error) {
	const anyPort = 9
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(peer, anyPort)))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("this machine has no route to %s; %s", peer, giveAddress)
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}

// lookUp prefers IPv4, which every framework can listen on.
func lookUp(ctx context.Context, name string) (netip.Addr, error) {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("its address: %w; give an IP address, or a name that this machine can resolve", err)
	}
	return addresses[max(slices.IndexFunc(addresses, func(a netip.Addr) bool { return a.Unmap().Is4() }), 0)].Unmap(), nil
}
