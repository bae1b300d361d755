//go:build !linux

package docker

import (
	"net"
	"net/netip"
)

// hostRoutes returns the networks that this machine is on. The daemon is in a
// virtual machine, so a subnet could hide them from containers, but from nothing else.
func hostRoutes() ([]netip.Prefix, error) {
	addrs, err := net.InterfaceAddrs()
	var routes []netip.Prefix
	for _, addr := range addrs {
		if route, err := netip.ParsePrefix(addr.String()); err == nil {
			routes = append(routes, route)
		}
	}
	return routes, err
}
