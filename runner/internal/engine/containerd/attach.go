//go:build linux

package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	cni "github.com/containerd/go-cni"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const (
	bridgePlugin  = "bridge"
	addressPlugin = "static"

	netPin = "net"
	// cniFile is written before CNI's ADD, and has what its DEL needs.
	cniFile = "cni"
	// linkFile names this machine's end of the pod's link.
	linkFile = "link"
)

// attachment is one pod's place on a bridge.
type attachment struct {
	PluginDirs []string
	Bridge     string
	MTU        int
	Address    netip.Prefix
}

// podSlot is named by the address, which each attempt takes over from the last.
// In between, the old namespace refuses connections, so peers don't hang.
func podSlot(c engine.Container) slot { return slotOf(c.ID.Run, podSlots, c.Pod.Address.String()) }

// attach gives a pod a new network namespace on its run's bridge.
func (h *handle) attach(ctx context.Context, want engine.Container) error {
	ctx, cancel := context.WithTimeout(ctx, slow)
	defer cancel()
	bridge, err := net.InterfaceByName(bridgeName(want.ID.Run))
	if err != nil {
		return fmt.Errorf("the run's bridge, %s, was removed: %w", bridgeName(want.ID.Run), err)
	}
	pod := podSlot(want)
	if err := detach(ctx, want.ID.Run, pod); err != nil {
		return err
	}
	if err := pod.renew(); err != nil {
		return err
	}
	err = unshared(unix.CLONE_NEWNET, func() error {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
			return err
		}
		return bind("/proc/thread-self/ns/net", pod.pin(netPin))
	})
	if err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	a := attachment{h.endpoint.PluginDirs, bridge.Name, bridge.MTU, netip.PrefixFrom(want.Pod.Address, want.Pod.Subnet.Bits())}
	plugins, err := a.plugins()
	if err != nil {
		return err
	}
	if err := pod.put(cniFile, a); err != nil {
		return err
	}
	mac := macOf(want.Pod.Address).String()
	result, err := plugins.Setup(ctx, cniID(want.ID.Run, pod), pod.pin(netPin), cni.WithArgs("IgnoreUnknown", "1"), cni.WithArgs("MAC", mac))
	if err != nil {
		return fmt.Errorf("joining the run's network: %w", err)
	}
	for name, link := range result.Interfaces {
		if link.Sandbox == "" && name != bridge.Name {
			err = pod.put(linkFile, name)
		}
	}
	return errors.Join(err, publish(pod, want.Pod))
}

func detach(ctx context.Context, run string, pod slot) error {
	if err := unpublish(ctx, pod); err != nil {
		return err
	}
	if a := (attachment{}); pod.get(cniFile, &a) {
		plugins, err := a.plugins()
		if err == nil {
			err = plugins.Remove(ctx, cniID(run, pod), pod.pin(netPin))
		}
		if err == nil {
			err = os.Remove(pod.path(cniFile))
		}
		if ignoreAbsent(err) != nil {
			return fmt.Errorf("taking %s off the run's network: %w", a.Address.Addr(), err)
		}
	}
	return pod.discard()
}

func cniID(run string, pod slot) string { return key(run) + "-" + filepath.Base(string(pod)) }

func (a attachment) plugins() (cni.CNI, error) {
	type object = map[string]any
	config, err := json.Marshal(object{"cniVersion": "0.4.0", "name": a.Bridge, "plugins": []object{{
		"type": bridgePlugin, "bridge": a.Bridge, "mtu": a.MTU,
		"ipam": object{
			"type":      addressPlugin,
			"addresses": []object{{"address": a.Address}},
			"routes":    []object{{"dst": "0.0.0.0/0", "gw": a.Address.Masked().Addr().Next()}},
		},
	}}})
	if err != nil {
		return nil, err
	}
	return cni.New(cni.WithPluginDir(a.PluginDirs), cni.WithConfListBytes(config))
}
