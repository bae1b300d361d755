package node

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/docker"
	"github.com/tfrun/tfrun/runner/internal/node/gpu"
	"github.com/tfrun/tfrun/runner/internal/node/ssh"
)

// Machine says how to reach one machine, and what was found there. It is stored with each run.
type Machine struct {
	// ID is empty for the engine of the machine that tfrun runs on.
	ID string `json:"id,omitempty"`
	// Nodes names those of the node list that it stands for.
	Nodes  []string `json:"nodes"`
	Engine Engine   `json:"engine"`

	// Address is what replicas on other machines dial, and Interface is the one that has it, if known.
	Address   netip.Addr `json:"address,omitzero"`
	Interface string     `json:"interface,omitempty"`
	// Arch is the processor's, as Go spells it.
	Arch string `json:"arch,omitempty"`
	// Home is the SSH user's directory.
	Home string `json:"home,omitempty"`
	// Cards are all its GPUs, if the job wants any.
	Cards []gpu.Card `json:"cards,omitempty"`
	// NvidiaSMI is that program's path here, for a later process with another PATH.
	NvidiaSMI string `json:"nvidiaSMI,omitempty"`
}

// String names the machine in a message.
func (m Machine) String() string { return "the node " + strings.Join(m.Nodes, ", ") }

// Remote reports whether the machine is reached by SSH.
func (m Machine) Remote() bool { return m.Engine.Docker != nil && m.Engine.Docker.SSH != nil }

// Conn is an open machine.
type Conn struct {
	Machine
	Engine engine.Engine
	// Shell runs a program on the machine, as the user.
	Shell gpu.Shell
	link  *ssh.Link
}

// Connect does no I/O. The engine may use dir, and the process engine gives environ to its programs.
func (m Machine) Connect(dir string, environ []string) (conn *Conn, err error) {
	conn = &Conn{Machine: m, Shell: gpu.Local}
	if endpoint := m.Engine.Docker; m.Remote() {
		conn.link = ssh.Open(*endpoint.SSH)
		conn.Shell = conn.link.Run
		conn.Engine, err = docker.OpenRemote(endpoint.Host, conn.link, endpoint.ConfigDir)
	} else {
		conn.Engine, err = m.Engine.Open(dir, environ)
	}
	return conn, err
}

// Close leaves the machine's containers running.
func (c *Conn) Close() {
	_ = c.Engine.Close()
	if c.link != nil {
		_ = c.link.Close()
	}
}

// BusyGPUs names a program for each card on which one computes.
func (c *Conn) BusyGPUs(ctx context.Context) (map[string]string, error) {
	if len(c.Cards) == 0 {
		return nil, nil
	}
	return gpu.Busy(ctx, func(ctx context.Context, argv ...string) ([]byte, error) {
		return c.Shell(ctx, append([]string{cmp.Or(c.NvidiaSMI, argv[0])}, argv[1:]...)...)
	}, c.Cards)
}

// CheckToolkit says why the engine would probably fail to hand out those cards.
func (c *Conn) CheckToolkit(ctx context.Context, uuids []string) error {
	checker, needsIt := c.Engine.(engine.GPUChecker)
	if !needsIt || len(uuids) == 0 {
		return nil
	}
	return checker.CheckGPUs(ctx, uuids, func(program string) bool {
		_, err := c.Shell(ctx, "/bin/sh", "-c", `command -v "$1"`, "sh", program)
		return err == nil
	})
}

// Conns are several open machines.
type Conns []*Conn

// Connect opens each machine.
func Connect(machines []Machine, dir string, environ []string) (Conns, error) {
	var conns Conns
	for _, m := range machines {
		conn, err := m.Connect(dir, environ)
		if err != nil {
			conns.Close()
			return nil, err
		}
		conns = append(conns, conn)
	}
	return conns, nil
}

// Each calls fn for all machines at once.
func (conns Conns) Each(fn func(i int, conn *Conn) error) error {
	errs := make([]error, len(conns))
	var calls sync.WaitGroup
	for i, conn := range conns {
		calls.Go(func() { errs[i] = fn(i, conn) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

// Close closes every machine.
func (conns Conns) Close() {
	_ = conns.Each(func(_ int, conn *Conn) error { conn.Close(); return nil })
}

// Machines says how to reach them again.
func (conns Conns) Machines() []Machine {
	machines := make([]Machine, len(conns))
	for i, conn := range conns {
		machines[i] = conn.Machine
	}
	return machines
}

// Hostname is this machine's, or empty if it has none.
func Hostname() string {
	name, _ := os.Hostname()
	return name
}
