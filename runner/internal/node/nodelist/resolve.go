package nodelist

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/scheduler"
)

// Machine is what was discovered at a host.
type Machine struct {
	ID          string
	CPUs        int
	MemoryBytes int64
	// GPUs are the UUIDs of the cards that may be handed out.
	GPUs []string
	// Arch is in Go's words or the kernel's: amd64 or x86_64.
	Arch string
}

var goArch = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm"}

// Resolve completes each entry with what was discovered; machines are by
// Entry.Host. Declared capacity stands even if the machine has less, but for
// GPUs that takes pretend, which is for plans.
func Resolve(entries []Entry, machines map[string]Machine, pretend bool) ([]scheduler.Node, error) {
	nodes := make([]scheduler.Node, len(entries))
	for i, entry := range entries {
		machine, known := machines[entry.Host]
		if !known {
			return nil, fmt.Errorf("node %s: nothing is known of %s", entry.Name, cmp.Or(entry.Host, "this machine"))
		}
		nodes[i] = scheduler.Node{
			Name: entry.Name, Machine: machine.ID, Taints: entry.Taints,
			Capacity: scheduler.Resources{scheduler.CPU: int64(machine.CPUs) * 1000, scheduler.Memory: machine.MemoryBytes},
			Labels:   map[string]string{corev1.LabelHostname: entry.Name, corev1.LabelOSStable: "linux"},
		}
		if machine.Arch != "" {
			nodes[i].Labels[corev1.LabelArchStable] = cmp.Or(goArch[machine.Arch], machine.Arch)
		}
		maps.Copy(nodes[i].Capacity, entry.Capacity)
		maps.Copy(nodes[i].Labels, entry.Labels)
	}
	for i, cards := range dealCards(entries, machines) {
		nodes[i].GPUs = cards
		if _, declared := entries[i].Capacity[scheduler.GPU]; declared && !pretend || !declared && len(cards) > 0 {
			nodes[i].Capacity[scheduler.GPU] = int64(len(cards))
		}
	}
	return nodes, nil
}

// dealCards gives each card of a machine to one of its entries, even if they
// reach it by different hosts. Those that declare a count come first, and the
// others split the rest evenly.
func dealCards(entries []Entry, machines map[string]Machine) [][]string {
	hands := make([][]string, len(entries))
	dealt := map[[2]string]bool{}
	left := func(m Machine) []string {
		return slices.DeleteFunc(slices.Clone(m.GPUs), func(uuid string) bool { return dealt[[2]string{m.ID, uuid}] })
	}
	give := func(i int, m Machine, count int64) {
		for _, uuid := range left(m) {
			if int64(len(hands[i])) < count {
				hands[i], dealt[[2]string{m.ID, uuid}] = append(hands[i], uuid), true
			}
		}
	}
	var undeclared []int
	waiting := map[string]int{}
	for i, entry := range entries {
		m := machines[entry.Host]
		if count, declared := entry.Capacity[scheduler.GPU]; declared {
			give(i, m, count)
		} else {
			undeclared = append(undeclared, i)
			waiting[m.ID]++
		}
	}
	for _, i := range undeclared {
		m := machines[entries[i].Host]
		give(i, m, int64((len(left(m))+waiting[m.ID]-1)/waiting[m.ID]))
		waiting[m.ID]--
	}
	return hands
}
