package runner

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/supervisor"
	"github.com/tfrun/tfrun/scheduler"
	"github.com/tfrun/tfrun/store"
)

// Node is a node's capacity, and who has it.
type Node struct {
	Name string `json:"name"`
	// Ready is false for a node that is down, of which nothing more is known.
	Ready bool `json:"ready"`
	// Capacity and Free are Kubernetes quantities, by resource.
	Capacity map[string]string `json:"capacity"`
	Free     map[string]string `json:"free"`
	Labels   map[string]string `json:"labels,omitempty"`
	GPUs     []GPU             `json:"gpus"`
	// Holders names every run or program that has some of the node.
	Holders []string `json:"holders"`

	// Usage has the exact amounts.
	Usage scheduler.Usage `json:"-"`
}

// GPU is one card, or MIG slice, of a node.
type GPU struct {
	UUID      string `json:"uuid"`
	Name      string `json:"name"`
	MemoryMiB int64  `json:"memoryMiB,omitempty"`
	// Holder is empty for a free card, and Run for one that a program outside tfrun uses.
	Holder string `json:"holder"`
	Run    string `json:"run,omitempty"`
}

// Nodes describes each node, counting other stores' runs and other programs.
// The warnings are about what it had to leave out.
func (r *Runner) Nodes(ctx context.Context, where Where) (nodes []Node, warnings []string, err error) {
	q, err := where.query()
	if err != nil {
		return nil, nil, err
	}
	q.GPUs = true
	fleet, err := node.Survey(ctx, q)
	if err != nil {
		return nil, nil, err
	}
	defer fleet.Close()

	outside := make([]supervisor.Outside, len(fleet.Conns))
	cards := map[string]GPU{}
	for i, conn := range fleet.Conns {
		if outside[i], err = supervisor.Look(ctx, conn, true); err != nil {
			return nil, nil, err
		}
		for _, card := range conn.Cards {
			cards[card.UUID] = GPU{UUID: card.UUID, Name: card.Name, MemoryMiB: card.MemoryMiB}
		}
	}
	var ledger *supervisor.Ledger
	err = r.home.Store.View(func(tx *store.Tx) (err error) {
		ledger, err = supervisor.Gangs{}.Ledger(tx, outside)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	for _, usage := range scheduler.Free(fleet.Nodes, ledger.Holdings) {
		nodes = append(nodes, describeNode(usage, cards, ledger.Holdings, fleet.Nodes))
	}
	for _, down := range fleet.Down {
		warnings = append(warnings, down.Err.Error())
		for _, name := range down.Conn.Nodes {
			nodes = append(nodes, Node{Name: name, Capacity: map[string]string{}, Free: map[string]string{}, GPUs: []GPU{}, Holders: []string{}})
		}
	}
	return nodes, warnings, nil
}

func describeNode(usage scheduler.Usage, cards map[string]GPU, holdings []scheduler.Holding, all []scheduler.Node) Node {
	n := Node{
		Name: usage.Name, Ready: true, Capacity: quantities(usage.Capacity), Free: quantities(usage.Free),
		Labels: usage.Labels, GPUs: []GPU{}, Holders: []string{}, Usage: usage,
	}
	for _, uuid := range usage.GPUs {
		card := cards[uuid]
		var replicas []string
		for _, h := range usage.Holders[uuid] {
			if card.Holder, card.Run = h.Holder, h.Gang; h.Task != "" {
				replicas = append(replicas, h.Task)
			}
			n.Holders = append(n.Holders, h.Holder)
		}
		if len(replicas) > 0 {
			card.Holder = strings.Join(replicas, ", ") + " of " + card.Holder
		}
		n.GPUs = append(n.GPUs, card)
	}
	for _, h := range holdings {
		// A run with another node list may know this machine by another name.
		listed := slices.ContainsFunc(all, func(other scheduler.Node) bool { return other.Machine == h.Machine && other.Name == h.Node })
		if h.Kind != scheduler.Program && h.Machine == usage.Machine && (h.Node == usage.Name || !listed) {
			n.Holders = append(n.Holders, h.Holder)
		}
	}
	slices.Sort(n.Holders)
	n.Holders = slices.Compact(n.Holders)
	return n
}

func quantities(resources scheduler.Resources) map[string]string {
	texts := map[string]string{}
	for name, amount := range resources {
		switch name {
		case scheduler.CPU:
			texts[name] = resource.NewMilliQuantity(amount, resource.DecimalSI).String()
		case scheduler.Memory:
			texts[name] = resource.NewQuantity(amount, resource.BinarySI).String()
		default:
			texts[name] = strconv.FormatInt(amount, 10)
		}
	}
	return texts
}
