package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Schedule answers for each gang of the queue, by its id.
func Schedule(holdings []Holding, queue []Gang) map[string]Decision {
	holdings, queue = slices.Clone(holdings), slices.Clone(queue)
	slices.SortFunc(queue, func(a, b Gang) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Sequence, b.Sequence))
	})
	decisions := map[string]Decision{}
	for i, gang := range queue {
		need, node := gang.total(), Free(gang.Nodes, holdings)[0]
		d := Decision{Position: i + 1, Message: shortfall(need, node.Capacity, "there is")}
		if d.Impossible = d.Message != ""; !d.Impossible {
			if d.Message = shortfall(need, node.Free, "what is free is"); d.Message == "" {
				gpus := slices.DeleteFunc(slices.Clone(node.GPUs), func(uuid string) bool { return node.Holders[uuid] != nil })
				for _, task := range gang.Tasks {
					n := min(int(task.Requests[GPU]), len(gpus))
					d.Placement = append(d.Placement, Holding{Gang: gang.ID, Task: task.Name, Node: node.Name, Machine: node.Machine, Resources: task.Requests, GPUs: gpus[:n]})
					gpus = gpus[n:]
				}
				holdings = append(holdings, d.Placement...)
			} else {
				holdings = append(holdings, Holding{Machine: node.Machine, Resources: need})
			}
		}
		decisions[gang.ID] = d
	}
	return decisions
}

// Free says what the holdings leave of each node.
func Free(nodes []Node, holdings []Holding) []Usage {
	usage := make([]Usage, len(nodes))
	for i, node := range nodes {
		u := Usage{Node: node, Free: maps.Clone(node.Capacity), Holders: map[string][]Holding{}}
		for _, h := range holdings {
			if h.Machine != node.Machine {
				continue
			}
			for name := range u.Free {
				u.Free[name] = max(u.Free[name]-h.Resources[name], 0)
			}
			for _, uuid := range h.GPUs {
				u.Holders[uuid] = append(u.Holders[uuid], h)
			}
		}
		usage[i] = u
	}
	return usage
}

func (g Gang) total() Resources {
	total := Resources{}
	for _, task := range g.Tasks {
		for name, amount := range task.Requests {
			total[name] += amount
		}
	}
	return total
}

func shortfall(need, have Resources, verb string) string {
	var short []string
	for _, name := range slices.Sorted(maps.Keys(need)) {
		if need[name] > have[name] && name != "ephemeral-storage" {
			short = append(short, fmt.Sprintf("the gang needs %s %s, and %s %s", Format(name, need[name]), name, verb, Format(name, have[name])))
		}
	}
	return strings.Join(short, "; ")
}

// Format spells an amount of a resource for people.
func Format(name string, amount int64) string {
	switch name {
	case CPU:
		return fmt.Sprintf("%g", float64(amount)/1000)
	case Memory:
		return fmt.Sprintf("%.1fGi", float64(amount)/(1<<30))
	}
	return fmt.Sprint(amount)
}
