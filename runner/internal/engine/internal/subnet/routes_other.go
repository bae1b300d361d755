//go:build !linux

package subnet

import (
	"net"
	"net/netip"
)

// HostRoutes returns the networks that this machine is on. The daemon is in a
// virtual machine, so a subnet could hide them from containers, but from nothing else.
func HostRoutes() ([]netip.Prefix, error) {
	addrs, err := net.InterfaceAddrs()
	var routes []netip.Prefix
	for _, addr := range addrs {
		if route, err := netip.ParsePrefix(addr.String()); err == nil {
			routes = append(routes, route)
		}
	}
	return routes, err
}
