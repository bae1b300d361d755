package scheduler

import (
	"cmp"
	"math"
	"slices"
)

// unlimited stands for an amount that limits nothing.
const unlimited = -1

// offer is what some holdings leave to one gang.
type offer struct {
	*demand
	*ledger
	holdings []Holding
	bins     []bin // by node
}

// bin is one node's part of an offer.
type bin struct {
	node int
	// free is by demand.resources. A shared card counts once for each task that may have it.
	free []int64
	// fit is how many tasks of each class there is room for, were they alone.
	fit []int
	// repelled marks the classes that anti-affinity keeps off.
	repelled []bool
}

func (d *demand) offer(holdings []Holding) *offer {
	if d.UseBusyGPUs {
		holdings = without(holdings, func(h Holding) bool { return h.Kind == Program })
	}
	o := &offer{demand: d, ledger: newLedger(d.Nodes, holdings), holdings: holdings, bins: make([]bin, len(d.Nodes))}
	for n := range d.Nodes {
		o.bins[n] = o.newBin(n)
	}
	return o
}

func without(holdings []Holding, drop func(Holding) bool) []Holding {
	return slices.DeleteFunc(slices.Clone(holdings), drop)
}

func (o *offer) newBin(n int) bin {
	account := o.accounts[n]
	b := bin{node: n, free: make([]int64, len(o.resources)), fit: make([]int, len(o.classes)), repelled: make([]bool, len(o.classes))}
	for r, name := range o.resources {
		amount, declared := account.free[name]
		switch {
		case !declared && isOptional(name):
			amount = unlimited
		case name == GPU:
			amount = multiply(amount, o.share())
		}
		b.free[r] = amount
	}
	for _, h := range account.residents {
		if o.hasAntiAffinity && h.Kind != Program {
			p := h.pod()
			for c, class := range o.classes {
				b.repelled[c] = b.repelled[c] || class.keptOffBy(h, p)
			}
		}
	}
	for c, class := range o.classes {
		// One task's cards are all different, however they are shared.
		if class.refusals[n] != "" || b.repelled[c] || class.Requests[GPU] > account.free[GPU] {
			continue
		}
		b.fit[c] = times(class.need, b.free, len(class.tasks))
		if class.repels(class.pod) {
			b.fit[c] = min(b.fit[c], 1)
		}
	}
	return b
}

// times is how often need goes into free, up to a limit.
func times(need, free []int64, limit int) int {
	for r, amount := range need {
		if amount > 0 && free[r] != unlimited {
			limit = int(min(int64(limit), free[r]/amount))
		}
	}
	return limit
}

// deduct takes count times need from free. A negative count gives it back.
func deduct(free, need []int64, count int) {
	for r, amount := range need {
		if free[r] != unlimited {
			free[r] -= amount * int64(count)
		}
	}
}

// ranked are the bins of any use, in the order in which to fill them. Nodes
// without GPUs come first, and so get the tasks that need none. Then comes the
// node that takes the most of the gang, and of equals the fullest.
func (o *offer) ranked() []bin {
	var bins []bin
	takes := make([]int64, len(o.bins))
	for n, b := range o.bins {
		free := slices.Clone(b.free)
		for c, class := range o.classes {
			count := times(class.need, free, b.fit[c])
			deduct(free, class.need, count)
			takes[n] += int64(count) * (1 + int64(math.Round(min(class.size, 1)*1e6)))
		}
		if takes[n] > 0 {
			bins = append(bins, b)
		}
	}
	ranks := make([][]int64, len(o.bins))
	for _, b := range bins {
		ranks[b.node] = append([]int64{o.tier(b.node), -takes[b.node]}, o.slack(b.node)...)
	}
	slices.SortFunc(bins, func(a, b bin) int {
		return cmp.Or(slices.Compare(ranks[a.node], ranks[b.node]), cmp.Compare(a.node, b.node))
	})
	return bins
}

// tier is 1 for a node with GPUs, and 0 for others.
func (o *offer) tier(n int) int64 { return min(o.Nodes[n].Capacity.accelerators(), 1) }

// slack is what a node has free, the most precious first.
func (o *offer) slack(n int) []int64 {
	free := o.accounts[n].free
	return []int64{free.accelerators(), free[CPU], free[Memory]}
}
