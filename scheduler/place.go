package scheduler

import "slices"

// attempt is a try at placing a whole gang.
type attempt struct {
	*offer
	// packing has the most tasks that were found room for.
	packing
}

func (d *demand) attempt(holdings []Holding) attempt {
	o := d.offer(holdings)
	all := o.packAll(d.counts(), fullEffort)
	if all.missing == 0 {
		return attempt{o, all}
	}
	most := o.packMost()
	most.gaveUp = all.gaveUp && most.gaveUp
	return attempt{o, most}
}

func (a attempt) fits() bool { return a.missing == 0 }

// tighten moves what is on the last node to the fullest unused one with room
// for it, so that a remainder doesn't break into a large node.
func (o *offer) tighten(picks []pick) []pick {
	if len(picks) == 0 {
		return picks
	}
	picks = slices.Clone(picks)
	used := map[int]bool{}
	for _, p := range picks {
		used[p.node] = true
	}
	best := picks[len(picks)-1].node
	last := picks[slices.IndexFunc(picks, func(p pick) bool { return p.node == best }):]
	for n, b := range o.bins {
		if !used[n] && o.tier(n) <= o.tier(best) && slices.Compare(o.slack(n), o.slack(best)) < 0 && o.takes(b, last) {
			best = n
		}
	}
	for i := range last {
		last[i].node = best
	}
	return picks
}

func (o *offer) takes(b bin, picks []pick) bool {
	free := slices.Clone(b.free)
	for _, p := range picks {
		need := o.classes[p.class].need
		if times(need, free, b.fit[p.class]) < p.count {
			return false
		}
		deduct(free, need, p.count)
	}
	return true
}

// assign gives holdings to the picked tasks, in the gang's order.
func (o *offer) assign(picks []pick, kind HolderKind) []Holding {
	nodeOf := slices.Repeat([]int{-1}, len(o.Tasks))
	done := make([]int, len(o.classes))
	for _, p := range o.tighten(picks) {
		for _, t := range o.classes[p.class].tasks[done[p.class]:][:p.count] {
			nodeOf[t] = p.node
		}
		done[p.class] += p.count
	}

	holdings := make([]Holding, 0, len(o.Tasks))
	turns := make([]int64, len(o.Nodes))
	for t, n := range nodeOf {
		if n < 0 {
			continue
		}
		h := o.holding(o.Tasks[t], o.Nodes[n], kind)
		h.Resources = o.Tasks[t].Requests
		h.GPUs = o.accounts[n].deal(h.Resources[GPU], &turns[n])
		holdings = append(holdings, h)
	}
	return holdings
}

// deal hands out the free GPUs in a circle, from the one whose turn it is. Only
// a gang that shares cards comes round again, and so loads them evenly. The
// GPUs after the last card are a plan's pretence, and have no UUID.
func (a *account) deal(count int64, turn *int64) []string {
	if count <= 0 {
		return nil
	}
	var cards []string
	circle := a.free[GPU]
	for i, uuid := range a.cards {
		if ahead := int64(i) - *turn; ahead >= 0 && ahead < count || ahead < 0 && ahead+circle < count {
			cards = append(cards, uuid)
		}
	}
	if *turn -= circle - count; *turn < 0 {
		*turn += circle
	}
	return cards
}
