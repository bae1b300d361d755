package pod

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/spec"
)

const maxHostname = 63

var loopback = netip.MustParseAddr("127.0.0.1")

// address is where peers find the replica at that position.
func (g *Gang) address(position int) netip.Addr {
	if !g.Subnet.IsValid() {
		return loopback
	}
	return engine.Address(g.Subnet, position)
}

// hostAddress is where a replica finds the machine that it runs on.
func (g *Gang) hostAddress() netip.Addr { return g.address(-1) }

// endpoints is nil where the cluster's own names and ports work.
func (g *Gang) endpoints() map[spec.Replica]spec.Endpoint {
	if len(g.Replicas) == 0 || g.Replicas[0].Port == 0 {
		return nil
	}
	endpoints := make(map[spec.Replica]spec.Endpoint, len(g.Replicas))
	for position, r := range g.Replicas {
		endpoints[spec.Replica{Role: r.Role, Index: r.Index}] = spec.Endpoint{Host: g.address(position).String(), Port: r.Port}
	}
	return endpoints
}

// hostname is cut short as the kubelet cuts it.
func (p pod) hostname() string {
	name := cmp.Or(p.spec.Hostname, p.Job.PodName(p.replica))
	if len(name) > maxHostname {
		name = strings.TrimRight(name[:maxHostname], "-.")
	}
	return name
}

// hosts names every peer, so that all resolve before any has started.
func (p pod) hosts() []engine.Host {
	hosts := make([]engine.Host, 0, len(p.Replicas))
	for position, r := range p.Replicas {
		hosts = append(hosts, engine.Host{Address: p.address(position), Names: p.Job.HostNames(spec.Replica{Role: r.Role, Index: r.Index})})
	}
	for _, alias := range p.spec.HostAliases {
		if address, err := netip.ParseAddr(alias.IP); err == nil { // a bad one was refused on the way in
			hosts = append(hosts, engine.Host{Address: address, Names: alias.Hostnames})
		}
	}
	return hosts
}
