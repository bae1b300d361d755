package scheduler

import (
	"cmp"
	"slices"
)

// Schedule answers for each gang of the queue, by its id. The queue's order is
// priority, then age. A gang overtakes only with capacity that no earlier one
// may need, and a gang that can't be placed even on empty nodes holds up nobody.
func Schedule(holdings []Holding, queue []Gang) map[string]Decision {
	queue = slices.Clone(queue)
	slices.SortFunc(queue, func(a, b Gang) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.ID, b.ID))
	})
	p := pass{holdings: slices.Clone(holdings)}
	decisions := make(map[string]Decision, len(queue))
	for i := range queue {
		decision := p.decide(&queue[i])
		decision.Position = i + 1
		decisions[queue[i].ID] = decision
	}
	return decisions
}

// pass goes down the queue. Its holdings grow by what each gang gets or waits for.
type pass struct{ holdings []Holding }

func (p *pass) decide(gang *Gang) Decision {
	d := newDemand(gang, p.holdings)
	now := d.attempt(p.holdings)
	if now.fits() {
		placement := now.assign(now.picks, Own)
		p.holdings = append(p.holdings, placement...)
		return Decision{Placement: placement}
	}
	empty := now
	if len(p.holdings) > 0 {
		empty = d.attempt(nil)
	}
	if !empty.fits() {
		return Decision{Impossible: !empty.gaveUp, Message: explainNever(empty)}
	}

	var decision Decision
	if gang.Preempt {
		decision.Preempt = d.victims(p.holdings)
		for i, h := range p.holdings {
			if h.Kind == Own && slices.Contains(decision.Preempt, h.Gang) {
				p.holdings[i].Kind = Leaving
			}
		}
	}
	decision.Message = explainWait(now, empty.offer, p.holdings)
	p.holdings = append(p.holdings, now.reserve(empty.offer)...)
	return decision
}
