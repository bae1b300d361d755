package testhost

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

// Site is a workstation and the nodes that it reaches over SSH, on one network.
type Site struct {
	// Workstation has the address 10.77.0.1, and the machine's own host name.
	Workstation *Host
	Nodes       []*Node
	// Bin has an ssh that connects from the workstation, whoever runs it, and
	// reads only the site's own configuration. It goes first on the PATH.
	Bin string
	// KnownHosts is the file that has each node's key.
	KnownHosts string

	hub *Host // only namespaces, for the bridge: a daemon's firewall would get in its way
}

// Cluster returns a site with n nodes, which lasts as long as the test.
func Cluster(t testing.TB, n int) *Site {
	t.Helper()
	if err := needs("ssh", "ssh-keygen", "sshd", "iptables", "hostname"); err != nil {
		Unavailable(t, err.Error())
	}
	hosts := make([]*Host, n+2)
	for i := range hosts {
		h, err := newHost()
		if err != nil {
			Unavailable(t, err.Error())
		}
		t.Cleanup(h.close)
		hosts[i] = h
	}
	s := &Site{hub: hosts[0], Workstation: hosts[1]}
	s.Bin, s.KnownHosts = s.path("bin"), s.path("known_hosts")
	for i, h := range hosts[2:] {
		s.Nodes = append(s.Nodes, &Node{Host: h, Name: fmt.Sprintf("node%d", i+1), Address: siteAddress(11 + i), site: s})
	}
	must(t, s.hub.script("ip link add hub type bridge; ip link set hub up"))
	must(t, s.makeClient())

	var boots errgroup.Group
	boots.Go(func() error {
		if err := s.plug(s.Workstation, "workstation", siteAddress(1)); err != nil {
			return err
		}
		return s.Workstation.start()
	})
	for _, node := range s.Nodes {
		boots.Go(node.boot)
	}
	must(t, boots.Wait())

	var known strings.Builder
	for _, node := range s.Nodes {
		key, err := os.ReadFile(node.hostKey() + ".pub")
		must(t, err)
		fmt.Fprintf(&known, "%s %s", node.Address, key)
	}
	must(t, os.WriteFile(s.KnownHosts, []byte(known.String()), 0o600))
	s.ConfigureSSH(t)
	return s
}

// Path is a value for PATH, with Bin first.
func (s *Site) Path() string { return s.Bin + ":" + os.Getenv("PATH") }

// ConfigureSSH sets the user's own lines of the ssh configuration, which outrank the site's.
func (s *Site) ConfigureSSH(t testing.TB, lines ...string) {
	t.Helper()
	var config strings.Builder
	fmt.Fprintln(&config, strings.Join(lines, "\n"))
	for _, node := range s.Nodes {
		fmt.Fprintf(&config, "Host %s\nHostName %s\n", node.Name, node.Address)
	}
	fmt.Fprintf(&config, "Host *\nIdentityFile %s\nIdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile %s\nGlobalKnownHostsFile /dev/null\n",
		s.path("key"), s.KnownHosts)
	must(t, os.WriteFile(s.path("ssh_config"), []byte(config.String()), 0o600))
}

// DropPorts makes a node ignore another's packets to a range of TCP ports, until undo is called.
func (s *Site) DropPorts(t testing.TB, from, to *Node, first, last int) (undo func()) {
	t.Helper()
	rule := fmt.Sprintf("INPUT -s %s -p tcp --dport %d:%d -j DROP", from.Address, first, last)
	must(t, to.script("iptables -I "+rule))
	return func() { must(t, to.script("iptables -D "+rule)) }
}

func (s *Site) path(name string) string { return filepath.Join(s.hub.dir, name) }

func siteAddress(last int) netip.Addr { return netip.AddrFrom4([4]byte{10, 77, 0, byte(last)}) }

// plug gives a host an eth0, whose other end is the hub's port of that name.
func (s *Site) plug(h *Host, port string, address netip.Addr) error {
	// Only outside the hub's PID namespace does the host's process id mean anything.
	out, err := s.hub.Command("ip", "link", "add", port, "up", "master", "hub", "type", "veth", "peer", "name", "eth0", "netns", h.pid).CombinedOutput()
	if err != nil {
		return fmt.Errorf("plugging in %s: %w: %s", port, err, out)
	}
	return h.script(`ip address add "$1/24" dev eth0; ip link set eth0 up`, address.String())
}

func (s *Site) makeClient() error {
	ssh, err := realSSH()
	if err != nil {
		return err
	}
	nsenter, err := exec.LookPath("nsenter")
	if err != nil {
		return err
	}
	if err := os.Mkdir(s.Bin, 0o755); err != nil {
		return err
	}
	wrapper := fmt.Sprintf(`exec '%s' --target %s --net -- '%s' -F '%s' "$@"`, nsenter, s.Workstation.pid, ssh, s.path("ssh_config"))
	if err := s.hub.install(filepath.Join(s.Bin, "ssh"), wrapper); err != nil {
		return err
	}
	return s.hub.makeKey(s.path("key"))
}

// realSSH passes over the ssh of any other site.
func realSSH() (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, "ssh")); err == nil && !strings.Contains(dir, dirPrefix) {
			return path, nil
		}
	}
	return "", exec.ErrNotFound
}

func (h *Host) makeKey(path string) error {
	return h.script(`ssh-keygen -q -t ed25519 -N "" -C test -f "$1"`, path)
}

// install writes a shell script. Another process does it, since a file that
// this one has open while a parallel test forks can't be executed.
func (h *Host) install(path, script string) error {
	return h.script(`printf '#!/bin/sh\n%s\n' "$2" >"$1.new"; chmod 755 "$1.new"; mv "$1.new" "$1"`, path, script)
}

// script runs shell commands in all of the host's namespaces.
func (h *Host) script(script string, args ...string) error {
	if out, err := h.inside(append([]string{"sh", "-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, out)
	}
	return nil
}
