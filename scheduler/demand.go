package scheduler

import (
	"cmp"
	"fmt"
	"slices"
)

// demand is a gang with its tasks sorted into classes, so that the work of
// placing it grows with its roles rather than with its replicas.
type demand struct {
	*Gang
	// total is what all its tasks ask for, and resources are the names in it.
	total     Resources
	resources []string
	// classes are the hardest to place first.
	classes []*class
	// hasAntiAffinity is set if any task or holding has a term.
	hasAntiAffinity bool
}

// class is a set of tasks of which any can stand in for any other.
type class struct {
	Task // the first
	pod
	tasks    []int
	need     []int64  // by demand.resources
	refusals []string // by node
	// size is its largest request, as a fraction of the largest node.
	size float64
}

func newDemand(gang *Gang, holdings []Holding) *demand {
	d := &demand{Gang: gang, total: Resources{}}
	pods := make([]pod, len(gang.Tasks))
	for i, task := range gang.Tasks {
		pods[i] = newPod(gang.Namespace, task.Labels, task.Rules)
		for name, amount := range task.Requests {
			d.total[name] = add(d.total[name], max(amount, 0))
		}
	}
	d.resources = d.total.names()
	d.classify(pods, d.collectTerms(pods, holdings))

	largest := Resources{}
	for _, node := range gang.Nodes {
		for _, name := range d.resources {
			largest[name] = max(largest[name], node.Capacity[name])
		}
	}
	for _, c := range d.classes {
		c.refusals = c.Rules.refusals(gang.Nodes)
		for r, name := range d.resources {
			if largest[name] > 0 {
				c.size = max(c.size, float64(c.need[r])/float64(largest[name]))
			}
		}
	}
	slices.SortStableFunc(d.classes, func(a, b *class) int {
		return cmp.Or(cmp.Compare(b.Requests.accelerators(), a.Requests.accelerators()), cmp.Compare(b.size, a.size))
	})
	return d
}

// collectTerms finds the different anti-affinity terms that may select a task.
func (d *demand) collectTerms(pods []pod, holdings []Holding) []term {
	var terms []term
	seen := map[string]bool{"": true}
	collect := func(p pod) {
		for _, t := range p.shuns {
			d.hasAntiAffinity = true
			if key := t.key(d.Namespace); !seen[key] {
				seen[key] = true
				terms = append(terms, t)
			}
		}
	}
	for _, p := range pods {
		collect(p)
	}
	for i := range holdings {
		collect(holdings[i].pod())
	}
	return terms
}

// classify tells tasks apart by their labels only where a term does: each has its index among them.
func (d *demand) classify(pods []pod, terms []term) {
	type identity struct {
		rules *Rules
		rest  string
	}
	classes := map[identity]*class{}
	need := make([]int64, len(d.resources))
	for i, task := range d.Tasks {
		var rest []byte
		for r, name := range d.resources {
			need[r] = max(task.Requests[name], 0)
			rest = fmt.Append(rest, need[r], ",")
		}
		for _, t := range pods[i].shuns {
			rest = fmt.Append(rest, t.labels.String(), ";")
		}
		for number, t := range terms {
			if t.selects(pods[i]) {
				rest = fmt.Append(rest, number, ",")
			}
		}
		id := identity{task.Rules, string(rest)}
		if classes[id] == nil {
			classes[id] = &class{Task: task, pod: pods[i], need: slices.Clone(need)}
			d.classes = append(d.classes, classes[id])
		}
		classes[id].tasks = append(classes[id].tasks, i)
	}
}

func (h *Holding) pod() pod { return newPod(h.Namespace, h.Labels, h.Rules) }

// keptOffBy reports whether anti-affinity parts the class from a holding, whose pod is p.
// A task without rules heeds no running pod, but doesn't get in the way of a waiting one.
func (c *class) keptOffBy(h *Holding, p pod) bool {
	return (c.Rules != nil || h.Kind == awaited) && c.clashes(p)
}

// share is how many of the gang's tasks may have one card.
func (d *demand) share() int { return max(d.GPUShare, 1) }

// counts are the sizes of the classes.
func (d *demand) counts() []int {
	counts := make([]int, len(d.classes))
	for c, class := range d.classes {
		counts[c] = len(class.tasks)
	}
	return counts
}

// holding is what a task has on a node, but for its resources.
func (d *demand) holding(task Task, node Node, kind HolderKind) Holding {
	return Holding{
		Gang: d.ID, Holder: fmt.Sprintf("%s (run %s)", d.Name, d.ID), Task: task.Name, Node: node.Name, Machine: node.Machine,
		Namespace: d.Namespace, Labels: task.Labels, Rules: task.Rules, Priority: d.Priority, Sequence: d.Sequence, Kind: kind,
	}
}
