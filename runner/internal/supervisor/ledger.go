package supervisor

import (
	"fmt"
	"slices"

	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// Ledger is who holds what, and who waits, at one moment.
type Ledger struct {
	Holdings []scheduler.Holding
	queue    []scheduler.Gang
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
	l := &Ledger{ports: map[string]map[int]bool{}}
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
		l.addOutside(tx, o)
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
	kind := scheduler.Own
	switch {
	case run.Finished:
		kind = scheduler.Foreign // its engine is away, so there is no telling when it leaves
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
			Priority: gang.Priority, Sequence: run.Sequence, Kind: kind,
		})
	}
	return err
}

func holder(run store.Run) string { return fmt.Sprintf("%s (run %s)", run.Name, run.ID) }

func (l *Ledger) addOutside(tx *store.Tx, o Outside) {
	for _, c := range o.Claims {
		// Of its own runs the store knows best, unless it gave up on one.
		if run, err := tx.Run(c.Run); err == nil && !run.Abandoned {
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
