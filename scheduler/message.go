package scheduler

import (
	"fmt"
	"slices"
	"strings"
)

// The ways to say how much of a resource there is.
const (
	whenEmpty  = "the nodes have"
	whenFree   = "what is free is"
	whenQueued = "what earlier jobs leave free is"
)

// report explains an attempt that failed. It speaks only of what the gang
// lacks, so it stays the same while jobs that take other things come and go.
type report struct {
	attempt
	empty *offer
	have  string
	// stuck is the first class with a task left out, and example is that task.
	stuck   int
	example string
	// useful marks, by class, the nodes worth speaking of.
	useful [][]bool
	// short marks the resources that are in the way.
	short    map[string]bool
	repelled bool
}

// explainNever is the message for a gang that wasn't placed on empty nodes.
func explainNever(empty attempt) string {
	return strings.Join(newReport(empty, empty.offer, whenEmpty).lines(), "\n")
}

// explainWait is the message for a gang that fits on empty nodes, but not now.
func explainWait(now attempt, empty *offer, holdings []Holding) string {
	have := whenFree
	if held := without(holdings, func(h Holding) bool { return h.Kind == awaited }); len(held) < len(holdings) {
		if unqueued := now.attempt(held); unqueued.fits() {
			have = whenQueued
		} else {
			now = unqueued
		}
	}
	r := newReport(now, empty, have)
	lines := r.lines()
	return strings.Join(append(lines, r.holderLines(holdings)...), "\n")
}

func newReport(a attempt, empty *offer, have string) *report {
	r := &report{attempt: a, empty: empty, have: have, short: map[string]bool{}}
	placed := make([]int, len(a.classes))
	for _, p := range a.picks {
		placed[p.class] += p.count
	}
	first := len(a.Tasks)
	for c, class := range a.classes {
		if placed[c] < len(class.tasks) && class.tasks[placed[c]] < first {
			first, r.stuck = class.tasks[placed[c]], c
		}
		useful := make([]bool, len(a.Nodes))
		for n := range useful {
			useful[n] = empty.bins[n].fit[c] > 0 || have == whenEmpty && class.refusals[n] == ""
		}
		r.useful = append(r.useful, useful)
	}
	r.example = a.Tasks[first].Name
	return r
}

func (r *report) lines() []string {
	lines := []string{fmt.Sprintf("%d/%d tasks in gang unschedulable: %s", r.missing, len(r.Tasks), r.fitError())}
	if len(r.Nodes) == 0 {
		return lines
	}
	if !slices.Contains(r.useful[r.stuck], true) {
		return append(lines, fmt.Sprintf("No node's labels and taints allow %s; compare its nodeSelector, affinity and tolerations with the node list.", r.example))
	}
	shortfall := r.shortfall()
	lines = append(lines, shortfall...)
	switch {
	case len(shortfall) > 0:
	case r.gaveUp:
		lines = append(lines, "The search for a placement reached its limit, so one may exist. More room, or fewer sizes of replica, would help it.")
	case len(r.short) > 0:
		lines = append(lines, r.fragmented()...)
	}
	if r.repelled {
		lines = append(lines, fmt.Sprintf("Pod anti-affinity keeps %s off the nodes of pods that it must stay apart from.", r.example))
	}
	return lines
}

// fitError is kube-batch's: why each node refuses the example, once the tasks that fit are placed.
func (r *report) fitError() string {
	if len(r.Nodes) == 0 {
		return "0 nodes are available"
	}
	picksOn := make([][]pick, len(r.Nodes))
	for _, p := range r.picks {
		picksOn[p.node] = append(picksOn[p.node], p)
	}
	counts := map[string]int{}
	for n := range r.Nodes {
		o, picks := r.offer, picksOn[n]
		if !r.useful[r.stuck][n] {
			o, picks = r.empty, nil
		}
		for _, reason := range r.reasons(o, n, picks) {
			counts[reason]++
		}
	}
	var items []string
	for reason, count := range counts {
		items = append(items, fmt.Sprint(count, " ", reason))
	}
	slices.Sort(items)
	return strings.Join(append([]string{fmt.Sprintf("0/%d nodes are available", len(r.Nodes))}, items...), ", ") + "."
}

// reasons are those of one node. It notes the ones of useful nodes in the report.
func (r *report) reasons(o *offer, n int, picks []pick) []string {
	class, useful := r.classes[r.stuck], r.useful[r.stuck][n]
	if class.refusals[n] != "" {
		return []string{class.refusals[n]}
	}
	free, repelled := slices.Clone(o.bins[n].free), o.bins[n].repelled[r.stuck]
	for _, p := range picks {
		deduct(free, r.classes[p.class].need, p.count)
		repelled = repelled || class.clashes(r.classes[p.class].pod)
	}
	var reasons []string
	for i, name := range r.resources {
		if free[i] != unlimited && class.need[i] > free[i] || name == GPU && class.need[i] > o.accounts[n].free[GPU] {
			reasons = append(reasons, "insufficient "+name)
			if useful {
				r.short[name] = true
			}
		}
	}
	if repelled && len(reasons) == 0 {
		r.repelled = true
		return []string{byAntiAffinity}
	}
	return reasons
}

// serves reports whether a node's amount of a resource is of any use to the gang.
func (r *report) serves(n, resource int) bool {
	for c, class := range r.classes {
		if class.need[resource] > 0 && r.useful[c][n] {
			return true
		}
	}
	return false
}

// totals are what the gang needs of a resource, and what the useful nodes have. Shared cards count once.
func (r *report) totals(resource int) (need, have int64, limited bool) {
	name := r.resources[resource]
	for n := range r.Nodes {
		if r.serves(n, resource) {
			if r.bins[n].free[resource] == unlimited {
				return 0, 0, false
			}
			have = add(have, r.accounts[n].free[name])
		}
	}
	if need = r.total[name]; name == GPU {
		need = (need-1)/int64(r.share()) + 1
		for _, class := range r.classes {
			need = max(need, class.need[resource])
		}
	}
	return need, have, true
}

// shortfall has a line for each resource of which there is too little in all.
func (r *report) shortfall() []string {
	var lines []string
	for i, name := range r.resources {
		if need, have, limited := r.totals(i); limited && need > have {
			r.short[name] = true
			lines = append(lines, fmt.Sprintf("The gang needs %s %s, and %s %s: it is %s short.",
				Format(name, need), name, r.have, Format(name, have), Format(name, need-have)))
		}
	}
	return lines
}

// fragmented has a line for each resource that suffices in all, but not node by node.
func (r *report) fragmented() []string {
	var lines []string
	for i, name := range r.resources {
		need, have, limited := r.totals(i)
		if !limited || !r.short[name] {
			continue
		}
		var most int64
		for n, useful := range r.useful[r.stuck] {
			if useful {
				most = max(most, r.accounts[n].free[name])
			}
		}
		each, why := r.classes[r.stuck].need[i], "no node has room for it beside the other replicas"
		switch {
		case each > most:
			why = "the most on one is " + Format(name, most)
		case !slices.ContainsFunc(r.bins, func(b bin) bool { return b.fit[r.stuck] > 0 }):
			why = "no node has that together with the rest that it needs"
		}
		lines = append(lines, fmt.Sprintf("The gang needs %s %s, and %s %s, but split among nodes: %s needs %s on one node, and %s.",
			Format(name, need), name, r.have, Format(name, have), r.example, Format(name, each), why))
	}
	return lines
}
