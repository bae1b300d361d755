package scheduler

import (
	"cmp"
	"slices"
)

// preemptEffort bounds the search for fewer victims than the obvious choice has.
const preemptEffort = 2 * fullEffort

// candidate is a running gang that may be preempted.
type candidate struct {
	id       string
	priority int
	sequence uint64
	// frees is no less than what its leaving would add to an offer, by demand.resources.
	frees []int64
}

type preemption struct {
	*demand
	// holdings leave out what is leaving anyway.
	holdings []Holding
	// candidates are the most expendable first.
	candidates []candidate
	steps      int
}

// victims are the fewest gangs of lower priority without which this one fits.
// Of equally many, it spares the gang of highest priority, then the oldest.
func (d *demand) victims(holdings []Holding) []string {
	p := &preemption{demand: d, holdings: without(holdings, func(h Holding) bool { return h.Kind == Leaving })}
	now := d.offer(p.holdings)
	p.findCandidates(now)
	if len(p.candidates) == 0 || p.fitsWithout(nil) || !p.fitsWithout(p.candidates) {
		return nil
	}
	// Sparing one at a time leaves no needless victim, but one large gang may do for several of them.
	chosen := p.candidates
	for i := len(chosen) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(chosen), i, i+1); p.fitsWithout(fewer) {
			chosen = fewer
		}
	}
	p.steps = 0
	for count, lack := 1, now.lack(); count < len(chosen); count++ {
		if fewer := p.choose(count, p.candidates, nil, lack); fewer != nil {
			chosen = fewer
		}
	}
	ids := make([]string, len(chosen))
	for i, c := range chosen {
		ids[i] = c.id
	}
	return ids
}

func (p *preemption) findCandidates(now *offer) {
	index := map[string]int{}
	for _, h := range p.holdings {
		if h.Kind != Own || h.Priority >= p.Priority || len(now.byMachine[h.Machine]) == 0 {
			continue
		}
		if _, known := index[h.Gang]; !known {
			index[h.Gang] = len(p.candidates)
			p.candidates = append(p.candidates, candidate{h.Gang, h.Priority, h.Sequence, make([]int64, len(p.resources))})
		}
		frees := p.candidates[index[h.Gang]].frees
		for r, name := range p.resources {
			amount := max(h.Resources[name], 0)
			if name == GPU {
				amount = multiply(max(amount, int64(len(h.GPUs))), p.share())
			}
			frees[r] = add(frees[r], amount)
		}
	}
	slices.SortFunc(p.candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(b.sequence, a.sequence), cmp.Compare(a.id, b.id))
	})
}

// lack is how much more of each resource the gang needs than all nodes have free.
func (o *offer) lack() []int64 {
	lack := make([]int64, len(o.resources))
	for r, name := range o.resources {
		lack[r] = o.total[name]
		for _, b := range o.bins {
			if lack[r] = max(lack[r]-b.free[r], 0); b.free[r] == unlimited {
				lack[r] = 0
			}
		}
	}
	return lack
}

// choose adds count victims from the pool to those chosen, or returns nil.
func (p *preemption) choose(count int, pool, chosen []candidate, lack []int64) []candidate {
	if count == 0 {
		return chosen
	}
	largest := make([]int64, len(lack)) // of pool[:i]
	for i := 0; i < len(pool) && p.steps < preemptEffort; i++ {
		p.steps++
		still, enough := make([]int64, len(lack)), i >= count-1
		for r, amount := range pool[i].frees {
			still[r] = max(lack[r]-amount, 0)
			enough = enough && still[r] <= multiply(largest[r], count-1)
			largest[r] = max(largest[r], amount)
		}
		if !enough {
			continue
		}
		with, rest := slices.Concat(pool[i:i+1], chosen), pool[:i]
		if count == 1 {
			rest = nil
		}
		if p.fitsWithout(slices.Concat(rest, with)) {
			if found := p.choose(count-1, rest, with, still); found != nil {
				return found
			}
		}
	}
	return nil
}

func (p *preemption) fitsWithout(victims []candidate) bool {
	gone := map[string]bool{}
	for _, v := range victims {
		gone[v.id] = true
	}
	o := p.offer(without(p.holdings, func(h Holding) bool { return h.Kind == Own && gone[h.Gang] }))
	result := o.packAll(p.counts(), fullEffort/8)
	// Building an offer costs about this many steps of a search.
	p.steps += result.steps + 16*(len(p.holdings)+len(p.Nodes))
	return result.missing == 0
}
