package supervisor

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/claim"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/scheduler"
)

// How long what was seen outside the store is trusted while a run waits.
const (
	claimsLifetime   = 250 * time.Millisecond
	programsLifetime = 2 * time.Second // nvidia-smi is slow
)

// Outside is what takes a machine's capacity without a record in this store.
type Outside struct {
	Machine string
	Claims  []claim.Claim
	// Programs has one holding for each GPU on which something computes.
	Programs []scheduler.Holding
}

// Look asks a machine for its claims and, if that is wanted, its busy GPUs.
func Look(ctx context.Context, conn *node.Conn, gpus bool) (o Outside, err error) {
	o.Machine = conn.ID
	if o.Claims, err = claim.List(ctx, conn.Engine); err == nil && gpus {
		o.Programs = programs(ctx, conn)
	}
	return o, err
}

func programs(ctx context.Context, conn *node.Conn) []scheduler.Holding {
	// Not every driver can say, and that must not hold a job up.
	busy, _ := conn.BusyGPUs(ctx)
	var holdings []scheduler.Holding
	for _, uuid := range slices.Sorted(maps.Keys(busy)) {
		holdings = append(holdings, scheduler.Holding{Holder: busy[uuid], Machine: conn.ID, GPUs: []string{uuid}, Kind: scheduler.Program})
	}
	return holdings
}

// sighting is a machine's Outside, with the age of its parts.
type sighting struct {
	Outside
	claimsAt, programsAt time.Time
	// heldGPUs are those that runs held when the programs were looked for.
	heldGPUs []string
}

// lookOutside gives what is known of each machine that answers, having asked
// again where that is old, or everywhere if fresh.
func (s *supervisor) lookOutside(ctx context.Context, fresh bool) []Outside {
	wantsGPUs := s.setup.WantsGPUs() && !s.setup.UseBusyGPUs
	s.eachMachine(func(m *machine) {
		if fresh || time.Since(m.seen.claimsAt) > claimsLifetime {
			seen, err := Look(ctx, m.Conn, false)
			s.noteAnswer(m, err)
			m.seen.Machine, m.seen.Claims, m.seen.claimsAt = m.ID, seen.Claims, time.Now()
		}
		if wantsGPUs && m.answers() && time.Since(m.seen.programsAt) > programsLifetime {
			m.seen.Programs, m.seen.programsAt = programs(ctx, m.Conn), time.Now()
		}
	})
	var outside []Outside
	for _, m := range s.machines {
		if m.answers() {
			outside = append(outside, m.seen.Outside)
		}
	}
	return outside
}

// forgetPrograms has GPUs looked at again once a run has taken or left any, so
// that its processes aren't taken for a stranger's. It reports whether it did.
func (s *supervisor) forgetPrograms(ledger *Ledger) (forgot bool) {
	for _, m := range s.machines {
		if held := ledger.heldGPUs(m.ID); !slices.Equal(held, m.seen.heldGPUs) {
			if m.seen.heldGPUs = held; len(m.seen.Programs) > 0 {
				m.seen.programsAt, forgot = time.Time{}, true
			}
		}
	}
	return forgot
}
