package node

import (
	"cmp"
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
	"github.com/tfrun/tfrun/runner/internal/node/ssh"
)

// planPatience is how long a plan, which needs no engine, waits for this machine's.
const planPatience = 2 * time.Second

// Finding is what was found at one host of the list.
type Finding struct {
	Conn *Conn
	Info engine.Info
	// GPUs are the cards that may be handed out.
	GPUs []string
	// Err is what stopped the examination. Info is set if the engine answered.
	Err error

	host, address string // as the list gives them
}

func (f Finding) down() bool {
	if f.Conn.Remote() {
		return errors.Is(f.Err, ssh.ErrDown)
	}
	return errors.Is(f.Err, engine.ErrUnreachable)
}

// Examine looks at every host at once. The caller closes each Conn.
func Examine(ctx context.Context, q Query) ([]Finding, error) {
	findings, err := q.findings()
	if err != nil {
		return nil, err
	}
	var examinations sync.WaitGroup
	for i := range findings {
		examinations.Go(func() { findings[i].Err = findings[i].examine(ctx, q, len(findings) > 1) })
	}
	examinations.Wait()

	// This machine's address is the one by which it reaches the others.
	for i, f := range findings {
		if len(findings) > 1 && f.Err == nil && !f.Conn.Remote() {
			findings[i].Err = f.Conn.locateHere(ctx, f.address, findings)
		}
	}
	return findings, nil
}

func (f *Finding) examine(ctx context.Context, q Query, several bool) (err error) {
	c := f.Conn
	if f.Info, err = c.info(ctx, q.Planning); err != nil {
		f.Info.Isolated = true
		if q.Planning && f.address != "" {
			c.Address, _ = lookUp(ctx, f.address) // the plan warns of this node in any case
		}
		return err
	}
	c.ID, c.Arch = cmp.Or(f.Info.Machine, c.ID), f.Info.Arch
	if c.Remote() {
		err = c.locate(ctx, f.address, several)
	}
	// A daemon behind tcp:// is on a machine where no program can be run.
	if err == nil && q.GPUs && (c.Remote() || f.Info.Machine == "") {
		f.GPUs, err = c.findGPUs(ctx)
	}
	return err
}

// info takes this machine for the engine's if a plan finds no engine here.
func (c *Conn) info(ctx context.Context, planning bool) (engine.Info, error) {
	if planning && !c.Remote() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, planPatience)
		defer cancel()
	}
	info, err := c.Engine.Info(ctx)
	switch {
	case err == nil, c.Remote():
	case planning:
		info, err = process.Open(process.Options{}).Info(ctx)
		info.Isolated, info.Warnings = true, nil
	case c.ID == "":
		err = fmt.Errorf("%w\nWith no container engine, `--engine process` runs the job's commands directly on this machine", err)
	}
	return info, err
}

// findGPUs gives the cards that may be handed out: all, or on this machine those that CUDA_VISIBLE_DEVICES leaves.
func (c *Conn) findGPUs(ctx context.Context) (uuids []string, err error) {
	if path, err := exec.LookPath(gpu.Program); err == nil && !c.Remote() {
		c.NvidiaSMI, _ = filepath.Abs(path)
	}
	if c.Cards, err = gpu.Discover(ctx, c.Shell); err != nil {
		return nil, err
	}
	pool := c.Cards
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set && len(pool) > 0 && !c.Remote() {
		if pool, err = gpu.Pool(pool, visible); err != nil {
			return nil, exitcode.Errorf(exitcode.BadInput, "%w", err)
		}
	}
	for _, card := range pool {
		uuids = append(uuids, card.UUID)
	}
	return uuids, nil
}
