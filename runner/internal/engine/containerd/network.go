//go:build linux

package containerd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine/internal/subnet"
)

const (
	bridgePrefix = "tfrun"
	ethernetMTU  = 1500
	forwarding   = "/proc/sys/net/ipv4/ip_forward"
)

// bridgeName fills the 15 characters that an interface's name may have.
func bridgeName(run string) string {
	return fmt.Sprintf("%s%.5x", bridgePrefix, sha256.Sum256([]byte(run)))
}

// macOf keeps an address's MAC the same, so that peers reach a new attempt at once.
func macOf(address netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x42}, address.AsSlice()...)
}

// checkNetworkTools says what this machine lacks for a private network.
func (ep Endpoint) checkNetworkTools() error {
	for _, plugin := range []string{bridgePlugin, addressPlugin} {
		if findProgram(plugin, ep.PluginDirs) == "" {
			return fmt.Errorf("the CNI plugin %s is not in %s; install containernetworking-plugins, or set CNI_PATH", plugin, strings.Join(ep.PluginDirs, ", "))
		}
	}
	if firewallTool("iptables-restore") == "" {
		return errors.New("a private network needs iptables; install it")
	}
	return nil
}

func findProgram(name string, dirs []string) string {
	for _, dir := range dirs {
		if path := filepath.Join(dir, name); filepath.IsAbs(dir) && unix.Access(path, unix.X_OK) == nil {
			return path
		}
	}
	return ""
}

// CreateNetwork gives a run a bridge, whose address is the only record of its subnet.
func (h *handle) CreateNetwork(ctx context.Context, run string, replicas int) (netip.Prefix, error) {
	if err := h.endpoint.checkNetworkTools(); err != nil {
		return netip.Prefix{}, err
	}
	lock, err := slotOf(run, podSlots, "bridge").lock()
	if err != nil {
		return netip.Prefix{}, err
	}
	defer lock.Close()
	prefix, err := makeBridge(bridgeName(run), replicas)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("creating the bridge %s: %w", bridgeName(run), err)
	}
	if on, _ := os.ReadFile(forwarding); string(on) != "1\n" {
		if err := os.WriteFile(forwarding, []byte("1"), 0o644); err != nil {
			return netip.Prefix{}, err
		}
	}
	return prefix, setRules(ctx, bridgeName(run), rulesFor(bridgeName(run), prefix))
}

func makeBridge(name string, replicas int) (netip.Prefix, error) {
	// One process at a time chooses a subnet, and the next finds its route.
	root, err := os.Open(runtimeRoot)
	if err != nil {
		return netip.Prefix{}, err
	}
	defer root.Close()
	if err := flock(root, unix.LOCK_EX); err != nil {
		return netip.Prefix{}, err
	}
	if prefix, made := bridgeSubnet(name); made {
		return prefix, nil
	}
	taken, err := subnet.HostRoutes()
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("reading this machine's routes: %w", err)
	}
	prefix, ok := subnet.Free(replicas, taken, rand.Uint32())
	if !ok {
		return netip.Prefix{}, fmt.Errorf("no subnet for %d replicas is free in %v; use --network host", replicas, subnet.Pools)
	}
	gateway, attrs := prefix.Addr().Next(), netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr, attrs.Flags = name, outboundMTU(), macOf(gateway), net.FlagUp
	bridge := &netlink.Bridge{LinkAttrs: attrs}
	if err := removeBridge(name); err != nil { // one with no address yet
		return netip.Prefix{}, err
	}
	if err := netlink.LinkAdd(bridge); err != nil {
		return netip.Prefix{}, err
	}
	return prefix, netlink.AddrAdd(bridge, &netlink.Addr{IPNet: &net.IPNet{IP: gateway.AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}})
}

func bridgeSubnet(name string) (netip.Prefix, bool) {
	bridge, _ := net.InterfaceByName(name)
	addresses, _ := bridge.Addrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() {
			return prefix.Masked(), true
		}
	}
	return netip.Prefix{}, false
}

// outboundMTU is that of the default route. With a larger one, downloads stall behind a VPN.
func outboundMTU() int {
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_V4)
	if i := slices.IndexFunc(routes, func(r netlink.Route) bool { return r.Dst == nil || r.Dst.IP.IsUnspecified() }); i >= 0 {
		if link, err := net.InterfaceByIndex(routes[i].LinkIndex); err == nil {
			return min(link.MTU, ethernetMTU)
		}
	}
	return ethernetMTU
}

func removeBridge(name string) error {
	bridge, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkDel(bridge)
	}
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}

func removeNetwork(ctx context.Context, run string) error {
	// CreateNetwork makes this directory first, so a run without it has no network.
	pods := filepath.Join(runDir(run), podSlots)
	if _, err := os.Stat(pods); err != nil {
		return ignoreAbsent(err)
	}
	// Each step mostly waits for the kernel.
	err := each([]func() error{
		func() error { return setRules(ctx, bridgeName(run), nil) },
		func() error {
			return each(slotsOf(run, podSlots), func(pod slot) error { return detach(ctx, run, pod) })
		},
		func() error { return removeBridge(bridgeName(run)) },
	}, func(step func() error) error { return step() })
	if err != nil {
		return fmt.Errorf("removing the network %s: %w", bridgeName(run), err)
	}
	return os.RemoveAll(pods)
}
