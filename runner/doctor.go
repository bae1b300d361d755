package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/claim"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// Check is one of Doctor's findings. The message of one that isn't OK has the fix.
type Check struct {
	Name    string `json:"name"`
	Status  string `json:"status"`
	Message string `json:"message"`
}

// The statuses of a check.
const (
	CheckOK      = "ok"
	CheckWarning = "warning"
	CheckFailed  = "failed"
)

type checks []Check

func (c *checks) add(name, status, format string, args ...any) {
	*c = append(*c, Check{Name: name, Status: status, Message: fmt.Sprintf(format, args...)})
}

// Doctor checks the store, each node's engine and GPUs, and the paths between
// the nodes. Its error is for bad input only.
func (r *Runner) Doctor(ctx context.Context, where Where) ([]Check, error) {
	var c checks
	r.checkStore(&c)
	q, err := where.query()
	var findings []node.Finding
	if q.GPUs = true; err == nil {
		findings, err = node.Examine(ctx, q)
	}
	if err != nil && ExitCode(err) == ExitBadInput {
		return nil, err
	} else if err != nil {
		c.add("engine", CheckFailed, "%v", err)
	}

	var healthy node.Conns
	for _, f := range findings {
		defer f.Conn.Close()
		if c.checkMachine(ctx, f) {
			healthy = append(healthy, f.Conn)
		}
	}
	if len(healthy) > 1 {
		c.checkPaths(ctx, healthy)
	}
	if where.Engine == "" && where.Nodes == nil {
		c.checkOtherEngines(ctx, q.Engine.Kind, where)
	}
	return c, nil
}

func (r *Runner) checkStore(c *checks) {
	const name, lowSpace = "store", 1 << 30
	var live []store.Run
	err := r.home.Store.View(func(tx *store.Tx) (err error) {
		if _, err = tx.AllRuns(); err == nil {
			live, err = tx.LiveRuns()
		}
		return err
	})
	disk, unwritable := r.home.Dir.Disk()
	dir, free := disk.Path, "an unknown amount"
	if unwritable == nil {
		unwritable = unix.Access(dir, unix.W_OK)
	}
	if disk.Free >= 0 {
		free = scheduler.Format(scheduler.Memory, disk.Free)
	}
	switch {
	case err != nil:
		c.add(name, CheckFailed, "%v", err)
	case unwritable != nil:
		c.add(name, CheckFailed, "%s can't be written (%v). Make it writable, or use another --state-dir", dir, unwritable)
	case disk.Full():
		c.add(name, CheckFailed, "the disk of %s is full. Free some space (`tfrun prune` deletes old logs), or use another --state-dir", dir)
	case disk.Below(lowSpace):
		c.add(name, CheckWarning, "only %s is free in %s. `tfrun prune` deletes old logs", free, dir)
	case disk.NFS:
		c.add(name, CheckWarning, "%s", onNFS)
	default:
		c.add(name, CheckOK, "%s has %d live run(s), and %s free", r.home.Dir, len(live), free)
	}
	for _, run := range live {
		if run.Finished {
			c.add(name, CheckWarning, "run %s of %s has ended, but left containers on a node that doesn't answer. `tfrun down --force %[1]s` gives them up", run.ID, run.Name)
		}
	}
}

// checkMachine reports whether a job could use it.
func (c *checks) checkMachine(ctx context.Context, f node.Finding) bool {
	name := "node " + strings.Join(f.Conn.Nodes, ", ")
	if f.Info.CPUs == 0 {
		c.add(name, CheckFailed, "%v", f.Err)
		return false
	}
	c.add(name, CheckOK, "%s %s, with %d CPUs and %s of memory", f.Conn.Machine.Engine.Kind, f.Info.Version, f.Info.CPUs, scheduler.Format(scheduler.Memory, f.Info.MemoryBytes))
	for _, warning := range f.Info.Warnings {
		c.add(name, CheckWarning, "%s", warning)
	}
	claims, err := claim.List(ctx, f.Conn.Engine)
	if err = errors.Join(f.Err, err); err != nil {
		c.add(name, CheckFailed, "%v", err)
		return false
	}
	for _, other := range claims {
		if other.Stale() && other.Evicts == "" {
			c.add(name, CheckWarning, "%s has been idle for long, and no longer counts. `tfrun down --force %s` removes what it left", other.Holder(), other.Run)
		}
	}

	busy, _ := f.Conn.BusyGPUs(ctx) // not every driver can say
	if len(f.Conn.Cards) == 0 {
		c.add(name, CheckOK, "no GPUs")
	}
	for _, card := range f.Conn.Cards {
		var state string
		if program, used := busy[card.UUID]; used {
			state = ", in use by " + program
		}
		c.add(name, CheckOK, "%s (%s)%s", card.UUID, card.Name, state)
	}
	if err := f.Conn.CheckToolkit(ctx, f.GPUs); err != nil {
		c.add(name, CheckWarning, "a job with GPUs is unlikely to start: %v", err)
	}
	return true
}

func (c *checks) checkPaths(ctx context.Context, conns node.Conns) {
	const name = "network"
	ports := map[string][]int{}
	for _, conn := range conns {
		var err error
		if ports[conn.ID], err = conn.FreePorts(ctx, 2, nil); err != nil {
			c.add(name, CheckFailed, "%s: %v", conn, err)
			return
		}
	}
	blocked, unchecked := conns.CheckPaths(ctx, ports)
	for _, err := range blocked {
		c.add(name, CheckFailed, "%v", err)
	}
	for _, err := range unchecked {
		c.add(name, CheckWarning, "%v", err)
	}
	if len(blocked)+len(unchecked) == 0 {
		c.add(name, CheckOK, "the nodes reach each other on the ports for training")
	}
}

// checkOtherEngines says what else could be chosen. That one is missing is no failure.
func (c *checks) checkOtherEngines(ctx context.Context, chosen string, where Where) {
	for _, kind := range []string{node.Docker, node.Containerd} {
		if where.Engine = kind; kind == chosen {
			continue
		}
		fleet, err := survey(ctx, where)
		if err != nil {
			why, _, _ := strings.Cut(err.Error(), "\n")
			c.add("engine "+kind, CheckOK, "not in use: %s", why)
			continue
		}
		c.add("engine "+kind, CheckOK, "%s answers too; --engine %s uses it", fleet.Infos[0].Version, kind)
		fleet.Close()
	}
}
