package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/process"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/node/gpu"
	"github.com/tfrun/tfrun/runner/internal/node/nodelist"
	"github.com/tfrun/tfrun/scheduler"
)

// planPatience is how long a plan, which needs no engine, waits for one.
const planPatience = 2 * time.Second

// Query says what Survey is to look at.
type Query struct {
	// Engine is this machine's.
	Engine Engine
	// List is empty for just this machine, as the node "local".
	List []nodelist.Entry
	// GPUs are looked for only if they are wanted, so that a broken driver stops no other job.
	GPUs bool
	// Planning makes do without an engine or a driver, and believes in declared GPUs.
	Planning bool
}

// Fleet is the machines that a job may use, open and looked at.
type Fleet struct {
	Conns []*Conn
	Nodes []scheduler.Node
	// Info is the first machine's engine's.
	Info     engine.Info
	Warnings []string
}

// Survey finds each node's capacity. The caller closes the fleet.
func Survey(ctx context.Context, q Query) (*Fleet, error) {
	entries := q.List
	if len(entries) == 0 {
		entries = []nodelist.Entry{{Name: "local"}}
	}
	machine := Machine{Engine: q.Engine}
	for _, entry := range entries {
		if entry.Host != "" {
			return nil, exitcode.Errorf(exitcode.BadInput, "the node %s has a host, and this tfrun runs only on its own machine", entry.Name)
		}
		machine.Nodes = append(machine.Nodes, entry.Name)
	}
	conn, err := machine.Connect("", nil)
	if err != nil {
		return nil, err
	}
	fleet := &Fleet{Conns: []*Conn{conn}}
	found, err := fleet.examine(ctx, conn, q)
	if err == nil {
		if fleet.Nodes, err = nodelist.Resolve(entries, map[string]nodelist.Machine{"": found}, q.Planning); err != nil {
			err = exitcode.Errorf(exitcode.BadInput, "%w", err)
		}
	}
	if err != nil {
		fleet.Close()
		return nil, err
	}
	return fleet, nil
}

func (f *Fleet) examine(ctx context.Context, conn *Conn, q Query) (found nodelist.Machine, err error) {
	if f.Info, err = conn.info(ctx, q.Planning); err != nil {
		return found, err
	}
	conn.ID = f.Info.Machine
	found = nodelist.Machine{ID: conn.ID, CPUs: f.Info.CPUs, MemoryBytes: f.Info.MemoryBytes, Arch: f.Info.Arch}
	if q.GPUs && conn.ID == "" {
		found.GPUs, err = conn.findGPUs(ctx)
	}
	if err != nil && q.Planning {
		f.Warnings, err = append(f.Warnings, err.Error()), nil
	}
	return found, err
}

// info takes this machine for the engine's if a plan finds no engine.
func (c *Conn) info(ctx context.Context, planning bool) (engine.Info, error) {
	if planning {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, planPatience)
		defer cancel()
	}
	info, err := c.Engine.Info(ctx)
	switch {
	case err == nil:
	case planning:
		info, err = process.Open(process.Options{}).Info(ctx)
		info.Isolated, info.Warnings = true, nil
	default:
		err = fmt.Errorf("%w\nWith no container engine, `--engine process` runs the job's commands directly on this machine", err)
	}
	return info, err
}

// findGPUs gives the cards that may be handed out: all, or those that CUDA_VISIBLE_DEVICES leaves.
func (c *Conn) findGPUs(ctx context.Context) (uuids []string, err error) {
	if path, err := exec.LookPath("nvidia-smi"); err == nil {
		c.NvidiaSMI, _ = filepath.Abs(path)
	}
	if c.Cards, err = gpu.Discover(ctx, c.shell); err != nil {
		return nil, err
	}
	pool := c.Cards
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set && len(pool) > 0 {
		if pool, err = gpu.Pool(pool, visible); err != nil {
			return nil, exitcode.Errorf(exitcode.BadInput, "%w", err)
		}
	}
	for _, card := range pool {
		uuids = append(uuids, card.UUID)
	}
	return uuids, nil
}

// Machines says how to reach the fleet again.
func (f *Fleet) Machines() []Machine {
	machines := make([]Machine, len(f.Conns))
	for i, conn := range f.Conns {
		machines[i] = conn.Machine
	}
	return machines
}

// Each calls fn for all machines at once.
func (f *Fleet) Each(fn func(*Conn) error) error {
	errs := make([]error, len(f.Conns))
	var calls sync.WaitGroup
	for i, conn := range f.Conns {
		calls.Go(func() { errs[i] = fn(conn) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

// Close closes every machine.
func (f *Fleet) Close() {
	for _, conn := range f.Conns {
		conn.Close()
	}
}
