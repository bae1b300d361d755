package node

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/node/gpu"
)

// Machine says how to reach one machine. It is stored with each run.
type Machine struct {
	// ID is empty for the machine that tfrun runs on.
	ID string `json:"id,omitempty"`
	// Nodes names those of the node list that it stands for.
	Nodes  []string `json:"nodes"`
	Engine Engine   `json:"engine"`
	// Cards are all its GPUs, if the job wants any.
	Cards []gpu.Card `json:"cards,omitempty"`
	// NvidiaSMI is that program's path, for a later process with another PATH.
	NvidiaSMI string `json:"nvidiaSMI,omitempty"`
}

// String names the machine in a message.
func (m Machine) String() string { return "the node " + strings.Join(m.Nodes, ", ") }

// Conn is an open machine.
type Conn struct {
	Machine
	Engine engine.Engine
	shell  gpu.Shell
}

// Connect does no I/O. The engine may use dir, and the process engine gives environ to its programs.
func (m Machine) Connect(dir string, environ []string) (*Conn, error) {
	eng, err := m.Engine.Open(dir, environ)
	if err != nil {
		return nil, err
	}
	return &Conn{Machine: m, Engine: eng, shell: gpu.Local}, nil
}

// Close leaves the machine's containers running.
func (c *Conn) Close() { _ = c.Engine.Close() }

// BusyGPUs names a program for each card on which one computes.
func (c *Conn) BusyGPUs(ctx context.Context) (map[string]string, error) {
	if len(c.Cards) == 0 {
		return nil, nil
	}
	return gpu.Busy(ctx, func(ctx context.Context, argv ...string) ([]byte, error) {
		return c.shell(ctx, append([]string{cmp.Or(c.NvidiaSMI, argv[0])}, argv[1:]...)...)
	}, c.Cards)
}

// Hostname is this machine's, or empty if it has none.
func Hostname() string {
	name, _ := os.Hostname()
	return name
}
