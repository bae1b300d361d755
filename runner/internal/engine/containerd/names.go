//go:build linux

package containerd

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// nameFiles gives the files of /etc by which a pod knows itself and finds others.
func nameFiles(pod engine.Pod) map[string]string {
	read := func(path string) string {
		data, _ := os.ReadFile(path) // a machine may lack any of these
		return string(data)
	}
	if !pod.Subnet.IsValid() {
		return map[string]string{
			"hostname":    pod.Hostname + "\n",
			"hosts":       hostsFile(pod, loopback) + read("/etc/hosts"),
			"resolv.conf": read("/etc/resolv.conf"),
		}
	}
	// The second has the servers behind systemd-resolved's stub.
	resolvers, usable := reachableResolvers(read("/etc/resolv.conf"), routed)
	if upstream, ok := reachableResolvers(read("/run/systemd/resolve/resolv.conf"), routed); !usable && ok {
		resolvers = upstream
	}
	return map[string]string{"hostname": pod.Hostname + "\n", "hosts": hostsFile(pod, pod.Address), "resolv.conf": resolvers}
}

func hostsFile(pod engine.Pod, own netip.Addr) string {
	var file strings.Builder
	file.WriteString("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n")
	named := pod.Hostname == ""
	for _, host := range pod.Hosts {
		fmt.Fprintf(&file, "%s\t%s\n", host.Address, strings.Join(host.Names, " "))
		named = named || slices.Contains(host.Names, pod.Hostname)
	}
	if !named {
		fmt.Fprintf(&file, "%s\t%s\n", own, pod.Hostname)
	}
	return file.String()
}

func routed(address netip.Addr) bool {
	_, err := netlink.RouteGet(address.AsSlice())
	return err == nil
}

// reachableResolvers drops the servers that a private network can't reach, and
// reports whether any is left. gRPC asks DNS even for a peer in the hosts file,
// so on a machine that is offline each connection would wait for a timeout.
func reachableResolvers(conf string, routed func(netip.Addr) bool) (_ string, some bool) {
	var kept strings.Builder
	for line := range strings.Lines(conf) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			if server, err := netip.ParseAddr(fields[1]); err != nil || !server.Is4() || server.IsLoopback() || !routed(server) {
				continue
			}
			some = true
		}
		kept.WriteString(line)
	}
	return kept.String(), some
}
