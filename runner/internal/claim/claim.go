// Package claim is how stores that share an engine keep off each other's capacity.
//
// A run puts a claim in each of its engines, lists the claims again, and is
// admitted only if its placement still stands. Of two that race, at least one
// sees the other.
package claim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// staleAfter is far above the longest time that a live run has no container running.
const staleAfter = 5 * time.Minute

// Owner says whose a claim is.
type Owner struct {
	Job  string `json:"job"`
	User string `json:"user"`
	// Runner is the container of this engine that an ephemeral run was started
	// from. The run's supervisor and store die with it.
	Runner string `json:"runner,omitempty"`
}

// Claim is read by every version of tfrun that shares an engine, so fields are only ever added.
type Claim struct {
	Run string `json:"-"`
	Owner
	// Holds has one entry for each node.
	Holds []store.Holding `json:"holds,omitempty"`
	// Evicts makes this no claim but a notice, to that run's supervisor, that its run is being removed.
	Evicts string `json:"evicts,omitempty"`

	content string
	stale   bool
}

// Content is the claim for what a gang holds on one machine. An engine that
// enforces no limits has no share of CPU or memory to claim.
func Content(owner Owner, machine string, holdings []store.Holding, limited bool) string {
	nodes := map[string]*store.Holding{}
	for _, h := range holdings {
		if h.Machine != machine {
			continue
		}
		if nodes[h.Node] == nil {
			nodes[h.Node] = &store.Holding{Node: h.Node, Resources: map[string]int64{}}
		}
		sum := nodes[h.Node]
		sum.GPUs, sum.Ports = append(sum.GPUs, h.GPUs...), append(sum.Ports, h.Ports...)
		for name, amount := range h.Resources {
			if limited || name == scheduler.GPU {
				sum.Resources[name] += amount
			}
		}
	}
	c := Claim{Owner: owner}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		c.Holds = append(c.Holds, *nodes[name])
	}
	return c.encode()
}

func (c Claim) encode() string {
	data, _ := json.Marshal(c) // it has nothing that can't be encoded
	return string(data)
}

// List gives the claims in an engine. On the way, it removes each run whose runner is gone.
func List(ctx context.Context, eng engine.Engine) ([]Claim, error) {
	found, err := eng.Claims(ctx)
	var claims []Claim
	for _, f := range found {
		c := Claim{Run: f.Run, content: f.Content, stale: f.Idle > staleAfter}
		if json.Unmarshal([]byte(f.Content), &c) != nil {
			continue
		}
		if c.Runner != "" {
			if runs, err := eng.StillRuns(ctx, c.Runner); err == nil && !runs && removed(eng.RemoveRun(ctx, c.Run)) {
				continue
			}
		}
		claims = append(claims, c)
	}
	return claims, err
}

func removed(err error) bool { return err == nil || errors.Is(err, engine.ErrLeftover) }

// Is reports whether this is that run's claim, with that content.
func (c Claim) Is(run, content string) bool { return c.Run == run && c.content == content }

// Stale says that nothing of the run has been running for long. Should its
// supervisor come back, that checks the claim before it starts anything.
func (c Claim) Stale() bool { return c.stale }

// Holder names the run for people.
func (c Claim) Holder() string {
	return fmt.Sprintf("%s (run %s of %s)", c.Job, c.Run, c.User)
}

// Holdings are the claim's, for the scheduler.
func (c Claim) Holdings(machine string) []scheduler.Holding {
	var holdings []scheduler.Holding
	for _, h := range c.Holds {
		if !c.stale {
			holdings = append(holdings, scheduler.Holding{
				Gang: c.Run, Holder: c.Holder(), Node: h.Node, Machine: machine, Resources: h.Resources, GPUs: h.GPUs, Kind: scheduler.Foreign,
			})
		}
	}
	return holdings
}

// Evict removes a run from an engine without its store. If the run has a
// supervisor, that finds a notice and ends the run instead of restarting it.
func Evict(ctx context.Context, eng engine.Engine, run string) error {
	// notice is how long the supervisor has to look, and is above its tick.
	const notice = 1500 * time.Millisecond
	id := run + "-evicted"
	// On a full disk there is no room for a notice, and the removal matters more.
	noticed := eng.PutClaim(ctx, id, Claim{Evicts: run}.encode()) == nil
	err := eng.RemoveRun(ctx, run)
	if noticed {
		time.Sleep(notice)
		err = errors.Join(eng.RemoveRun(ctx, run), eng.DropClaim(ctx, id))
	}
	if removed(err) {
		return nil
	}
	return err
}
