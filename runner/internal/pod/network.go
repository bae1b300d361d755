package pod

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

const maxHostname = 63

var loopback = netip.MustParseAddr("127.0.0.1")

// spansMachines reports whether any two replicas are on different ones.
func (g *Gang) spansMachines() bool {
	g.spanOnce.Do(func() {
		g.spans = slices.ContainsFunc(g.Replicas, func(r store.Replica) bool { return r.Machine != g.Replicas[0].Machine })
	})
	return g.spans
}

// address is where peers find the replica at that position.
func (g *Gang) address(position int) netip.Addr {
	switch machine := g.Machines[g.Replicas[position].Machine]; {
	case g.Subnet.IsValid():
		return engine.Address(g.Subnet, position)
	case g.spansMachines() && machine.Address.IsValid():
		return machine.Address
	}
	return loopback
}

// hostAddress is where a replica finds the machine that it runs on.
func (p pod) hostAddress() netip.Addr {
	if p.Subnet.IsValid() {
		return p.Subnet.Addr().Next()
	}
	return p.address(p.position)
}

// PeerHosts are the names or addresses that the replicas are given for each other, each once.
func (g *Gang) PeerHosts() []string {
	var hosts []string
	for position, r := range g.Replicas {
		host := g.address(position).String()
		if replica := (spec.Replica{Role: r.Role, Index: r.Index}); r.Port == 0 {
			host = g.Job.PodName(replica) + "." + g.Job.Namespace + ".svc"
		}
		hosts = append(hosts, host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// interfaceEnv points gloo and NCCL at the interface that peers reach. They would
// otherwise take the first that they find, which is often Docker's own bridge.
func (p pod) interfaceEnv() []corev1.EnvVar {
	name := p.Machines[p.record.Machine].Interface
	if name == "" || !p.spansMachines() {
		return nil
	}
	return []corev1.EnvVar{{Name: "GLOO_SOCKET_IFNAME", Value: name}, {Name: "NCCL_SOCKET_IFNAME", Value: name}}
}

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
