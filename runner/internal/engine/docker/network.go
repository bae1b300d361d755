package docker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/network"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/subnet"
)

const (
	mtuOption = "com.docker.network.driver.mtu"
	// ambiguous is in Docker's complaint about two networks of one name.
	ambiguous = "is ambiguous"
)

func networkName(run string) string { return "tfrun-" + run }

// CreateNetwork gives a run a bridge network that no route or other network overlaps.
func (e *Engine) CreateNetwork(ctx context.Context, run string, replicas int) (_ netip.Prefix, err error) {
	ctx, done := e.within(ctx, slow)
	defer done(&err)
	defer e.lock(networkName(run))()
	var taken []netip.Prefix
	if e.endpoint.local() {
		if taken, err = subnet.HostRoutes(); err != nil {
			return netip.Prefix{}, fmt.Errorf("reading this machine's routes: %w", err)
		}
	}
	for {
		networks, err := e.api.NetworkList(ctx, network.ListOptions{})
		if err != nil {
			return netip.Prefix{}, err
		}
		for _, n := range networks {
			own := subnets(n)
			if n.Name == networkName(run) && len(own) > 0 {
				return own[0], nil
			}
			taken = append(taken, own...)
		}
		// A random place keeps processes that race from choosing alike.
		prefix, ok := subnet.Free(replicas, taken, rand.Uint32())
		if !ok {
			return netip.Prefix{}, fmt.Errorf("no subnet for %d replicas is free in %v; remove unused networks (`docker network prune`), or use --network host", replicas, subnet.Pools)
		}
		switch err := e.addNetwork(ctx, run, prefix); {
		case err == nil:
			return prefix, nil
		case says(err, "overlap") || cerrdefs.IsConflict(err):
			taken = append(taken, prefix)
		default:
			return netip.Prefix{}, fmt.Errorf("creating the network %s: %w", networkName(run), err)
		}
	}
}

func subnets(n network.Inspect) []netip.Prefix {
	var result []netip.Prefix
	for _, config := range n.IPAM.Config {
		if subnet, err := netip.ParsePrefix(config.Subnet); err == nil && subnet.Addr().Is4() {
			result = append(result, subnet)
		}
	}
	return result
}

func (e *Engine) addNetwork(ctx context.Context, run string, subnet netip.Prefix) error {
	bridge, err := e.defaultBridge(ctx)
	if err != nil {
		return err
	}
	options := network.CreateOptions{
		Driver: "bridge",
		Labels: map[string]string{engine.LabelRun: run},
		IPAM:   &network.IPAM{Config: []network.IPAMConfig{{Subnet: subnet.String(), Gateway: subnet.Addr().Next().String()}}},
	}
	// The daemon applies its MTU setting only to its own bridge; behind a VPN,
	// downloads stall without it.
	if mtu := bridge.Options[mtuOption]; mtu != "" {
		options.Options = map[string]string{mtuOption: mtu}
	}
	_, err = e.api.NetworkCreate(ctx, networkName(run), options)
	return err
}

// restoreNetwork makes a pod's network again if it is gone: a prune takes one
// on which nothing runs at that moment. It also removes the network's twins.
func (e *Engine) restoreNetwork(ctx context.Context, c engine.Container) error {
	if isMember(c) || !c.Pod.Subnet.IsValid() {
		return nil
	}
	name := networkName(c.ID.Run)
	defer e.lock(name)()
	switch _, err := e.api.NetworkInspect(ctx, name, network.InspectOptions{}); {
	case says(err, ambiguous):
		return e.removeTwins(ctx, name, c.Pod.Subnet)
	case !cerrdefs.IsNotFound(err):
		return err
	}
	if err := e.addNetwork(ctx, c.ID.Run, c.Pod.Subnet); err != nil {
		return fmt.Errorf("the network %s was removed, and making it again failed: %w", name, err)
	}
	return nil
}

// removeTwins removes the networks of a name, but for the one on the subnet keep. Docker before 25 lets two
// overlapping requests make one each, as happens when a killed supervisor's is still being served.
func (e *Engine) removeTwins(ctx context.Context, name string, keep netip.Prefix) error {
	networks, err := e.api.NetworkList(ctx, network.ListOptions{})
	if err != nil {
		return err
	}
	for _, n := range networks {
		if n.Name == name && !slices.Contains(subnets(n), keep) {
			if err := ignoreNotFound(e.api.NetworkRemove(ctx, n.ID)); err != nil {
				return err
			}
		}
	}
	return nil
}

// defaultBridge is zero on a daemon that has none.
func (e *Engine) defaultBridge(ctx context.Context) (network.Inspect, error) {
	bridge, err := e.api.NetworkInspect(ctx, network.NetworkBridge, network.InspectOptions{})
	return bridge, ignoreNotFound(err)
}
