package supervisor

import (
	"fmt"
	"math"
	"slices"

	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// Ledger is who holds what, and who waits, at one moment.
type Ledger struct {
	Holdings []scheduler.Holding
	queue    []scheduler.Gang
	// preempting has the holders for whose sake some run is leaving.
	preempting map[string]bool
	// ports are those reserved on each machine.
	ports map[string]map[int]bool
}

// Gangs remembers each live run's gang, since its setup never changes and is slow to read.
type Gangs map[string]scheduler.Gang

func (g Gangs) of(tx *store.Tx, run store.Run) (scheduler.Gang, error) {
	if _, known := g[run.ID]; !known {
		var setup Setup
		if err := tx.Setup(run.ID, &setup); err != nil {
			return scheduler.Gang{}, err
		}
		gang := setup.Gang(run.ID)
		gang.Sequence = run.Sequence
		g[run.ID] = gang
	}
	return g[run.ID], nil
}

// Ledger adds up the store's runs and what was seen outside it.
func (g Gangs) Ledger(tx *store.Tx, outside []Outside) (*Ledger, error) {
	runs, err := tx.LiveRuns()
	if err != nil {
		return nil, err
	}
	l := &Ledger{preempting: map[string]bool{}, ports: map[string]map[int]bool{}}
	for _, run := range runs {
		gang, err := g.of(tx, run)
		if err == nil {
			err = l.addRun(tx, run, gang)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, o := range outside {
		l.addOutside(o, func(id string) bool { return g.accountsFor(tx, id, o.Machine) })
	}
	return l, nil
}

func (l *Ledger) addRun(tx *store.Tx, run store.Run, gang scheduler.Gang) error {
	desire, err := tx.Desire(run.ID)
	if err != nil {
		return err
	}
	wanted := desire.Cancel == nil && !desire.Suspend
	if run.Phase == store.Queued && wanted {
		l.queue = append(l.queue, gang)
	}
	if run.Admitted && !run.Finished && desire.Preempts(&run) {
		l.preempting[desire.Preempt.By] = true
	}
	kind, priority := scheduler.Own, gang.Priority
	switch {
	case run.Finished:
		priority = math.MaxInt // its engine is away, so preempting it would free nothing
	case !wanted || desire.Preempts(&run) || run.Verdict != nil || run.Leaving != "":
		kind = scheduler.Leaving
	}

	holdings, err := tx.Holdings(run.ID)
	for i, h := range holdings {
		if slices.Contains(run.Released, h.Machine) {
			continue
		}
		l.reservePorts(h.Machine, h.Ports)
		l.Holdings = append(l.Holdings, scheduler.Holding{
			Gang: run.ID, Holder: holder(run), Task: h.Replica, Node: h.Node, Machine: h.Machine, Resources: h.Resources, GPUs: h.GPUs,
			Namespace: run.Namespace, Labels: gang.Tasks[i].Labels, Rules: gang.Tasks[i].Rules,
			Priority: priority, Sequence: run.Sequence, Kind: kind,
		})
	}
	return err
}

func holder(run store.Run) string { return fmt.Sprintf("%s (run %s)", run.Name, run.ID) }

// accountsFor reports whether the store knows better than a run's claim does. It
// doesn't if it gave up on the run, or if the run reaches the machine under another name.
func (g Gangs) accountsFor(tx *store.Tx, id, machine string) bool {
	run, err := tx.Run(id)
	if err != nil || run.Abandoned {
		return false
	}
	return !run.Live() || slices.ContainsFunc(g[id].Nodes, func(n scheduler.Node) bool { return n.Machine == machine })
}

func (l *Ledger) addOutside(o Outside, accounted func(run string) bool) {
	for _, c := range o.Claims {
		if accounted(c.Run) {
			continue
		}
		l.Holdings = append(l.Holdings, c.Holdings(o.Machine)...)
		for _, h := range c.Holds {
			l.reservePorts(o.Machine, h.Ports)
		}
	}
	// A program on a card that a run holds is, as far as anyone can tell, that run's.
	held := l.heldGPUs(o.Machine)
	for _, program := range o.Programs {
		if !slices.Contains(held, program.GPUs[0]) {
			l.Holdings = append(l.Holdings, program)
		}
	}
}

// heldGPUs are the cards that runs hold on a machine, in order.
func (l *Ledger) heldGPUs(machine string) []string {
	var held []string
	for _, h := range l.Holdings {
		if h.Machine == machine && h.Kind != scheduler.Program {
			held = append(held, h.GPUs...)
		}
	}
	slices.Sort(held)
	return held
}

func (l *Ledger) reservePorts(machine string, ports []int) {
	if l.ports[machine] == nil {
		l.ports[machine] = map[int]bool{}
	}
	for _, port := range ports {
		l.ports[machine][port] = true
	}
}
