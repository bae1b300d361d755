package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// What must hold however runs race or crash:
//
//  1. No GPU or port has two holders, and no node is over its capacity.
//  2. A gang holds everything or nothing.
//  3. An index has at most one live attempt, and doesn't run again after a success.
//  4. Every container has a record, and a finished run holds nothing.
//  5. Every log line is stored once.

// storedRun is a run as state.db has it. Unlike a command, reading that adopts no orphan.
type storedRun struct {
	store.Record
	holdings []store.Holding
	setup    struct{ Nodes []scheduler.Node }
}

func (f *fixture) store() *store.Store { return store.New(f.path("state", "state.db")) }

// witnessed gives a script `say WORDS`, which prints a line and keeps a copy
// outside tfrun. Each start of the script says "start".
func witnessed(job, script string) string {
	// Some shells report a signal on stderr.
	return `exec 2>/dev/null; say() { echo "$*"; echo "$*" >>"$GATES/said.` + job + `.$REPLICA"; }; say start; ` + script
}

// checkStore checks the first three invariants, which hold at every moment, and gives the runs by id.
func (f *fixture) checkStore() map[string]storedRun {
	f.Helper()
	runs := map[string]storedRun{}
	f.must(f.store().View(func(tx *store.Tx) error {
		all, err := tx.AllRuns()
		for _, run := range all {
			var r storedRun
			var recordErr, holdingsErr error
			r.Record, recordErr = tx.Record(run.ID)
			r.holdings, holdingsErr = tx.Holdings(run.ID)
			err = errors.Join(err, recordErr, holdingsErr, tx.Setup(run.ID, &r.setup))
			runs[run.ID] = r
		}
		return err
	}))
	f.checkCapacity(runs)
	for id, r := range runs {
		want := 0
		if r.Run.Admitted {
			want = len(r.Replicas)
		}
		f.equal("the number of holdings of run "+id, len(r.holdings), want)
		for _, replica := range r.Replicas {
			f.checkAttempts(id, replica)
		}
	}
	return runs
}

func (f *fixture) checkCapacity(runs map[string]storedRun) {
	f.Helper()
	holders, used := map[string]string{}, map[[2]string]int64{}
	for id, r := range runs {
		for _, h := range r.holdings {
			things := slices.Clone(h.GPUs)
			for _, port := range h.Ports {
				things = append(things, fmt.Sprint("port ", port))
			}
			for _, thing := range things {
				if other, taken := holders[thing]; taken {
					f.Errorf("%s belongs to %s and to %s of run %s", thing, other, h.Replica, id)
				}
				holders[thing] = h.Replica + " of run " + id
			}
			node := r.setup.Nodes[slices.IndexFunc(r.setup.Nodes, func(n scheduler.Node) bool { return n.Name == h.Node })]
			for resource, amount := range h.Resources {
				key := [2]string{h.Node, resource}
				if used[key] += amount; used[key] > node.Capacity[resource] {
					f.Errorf("the node %s has %d %s, and %d are held", h.Node, node.Capacity[resource], resource, used[key])
				}
			}
		}
	}
}

func (f *fixture) checkAttempts(id string, replica store.Replica) {
	f.Helper()
	latest := map[string]store.Attempt{}
	for _, a := range replica.Attempts {
		before, found := latest[a.Container]
		switch {
		case !found || a.State == store.AttemptPlanned:
		case before.State == store.AttemptStarting, before.State == store.AttemptRunning:
			f.Errorf("%s of run %s has the live attempts %d and %d", replica.Name(), id, before.Number, a.Number)
		case before.Reason == "Completed" && before.Pod == a.Pod:
			f.Errorf("%s of run %s ran again after attempt %d had succeeded", replica.Name(), id, before.Number)
		}
		latest[a.Container] = a
	}
}

// settled waits, with no command, until a run has finished, and then checks all
// five invariants. The fifth needs a script that is witnessed.
func (f *fixture) settled(id string) store.Record {
	f.Helper()
	var run storedRun
	f.until("the end of run "+id, func() bool {
		run = f.checkStore()[id]
		return run.Run.Finished
	})
	f.equal("run "+id+" holds capacity", run.Run.Admitted, false)
	f.equal("what run "+id+" has in its engine", slices.Concat(f.inDocker(id), f.claims(id), f.glob("state/runs/"+id+"/engine")), []string{})
	f.until("the end of the processes of run "+id, func() bool {
		for _, args := range f.processes() {
			if strings.Contains(args, id) {
				return false
			}
		}
		return true
	})
	for _, replica := range run.Replicas {
		if path := f.path("gates", "said."+run.Run.Name+"."+replica.Name()); exists(path) {
			said := f.read(path)
			f.equal("the log of "+replica.Name(), f.ok("logs", id, replica.Name()), said)
			f.equal("the starts of "+replica.Name(), strings.Count(said, "start\n"), len(replica.Attempts))
		}
	}
	return run.Record
}

// claims names what a run has put in the engine for other stores to see.
func (f *fixture) claims(id string) []string {
	f.Helper()
	if f.host == nil {
		return f.glob("claims/" + id + "*")
	}
	return strings.Fields(f.docker("volume", "ls", "--quiet", "--filter", "label=tfrun.claim", "--filter", "name="+id))
}

// endsAs is settled, for a run that must end with that reason and exit code.
func (f *fixture) endsAs(id, reason string, code int) {
	f.Helper()
	verdict := f.settled(id).Run.Verdict
	f.equal("the verdict ("+verdict.Message+")", []any{verdict.Reason, verdict.ExitCode}, []any{reason, code})
}

// succeeds is settled, for runs that must succeed.
func (f *fixture) succeeds(ids ...string) {
	f.Helper()
	for _, id := range ids {
		verdict := f.settled(id).Run.Verdict
		f.equal("the verdict ("+verdict.Message+")", verdict.Phase, store.Succeeded)
	}
}
