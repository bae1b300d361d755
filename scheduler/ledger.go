package scheduler

import "slices"

// Free says what the holdings leave of each node, as Schedule counts it.
func Free(nodes []Node, holdings []Holding) []Usage {
	l := newLedger(nodes, holdings)
	usage := make([]Usage, len(nodes))
	for n, node := range nodes {
		usage[n] = Usage{Node: node, Free: l.accounts[n].free, Holders: map[string][]Holding{}}
		for _, uuid := range node.GPUs {
			for _, h := range l.cardHolders[onMachine{node.Machine, uuid}] {
				usage[n].Holders[uuid] = append(usage[n].Holders[uuid], *h)
			}
		}
	}
	return usage
}

// onMachine names a node or a card.
type onMachine struct{ machine, name string }

// ledger is a list of nodes with holdings charged to it.
type ledger struct {
	accounts    []account // by node
	byName      map[onMachine]int
	byMachine   map[string][]int
	cardHolders map[onMachine][]*Holding
}

type account struct {
	free  Resources
	cards []string // the free ones
	// residents are the holdings that anti-affinity finds on the node.
	residents []*Holding
}

// newLedger charges cards by their UUID, and the rest to the holding's node.
// What is held on a node of another list is taken from the nodes of the same
// machine, first to last.
func newLedger(nodes []Node, holdings []Holding) *ledger {
	l := &ledger{
		accounts:    make([]account, len(nodes)),
		byName:      make(map[onMachine]int, len(nodes)),
		byMachine:   map[string][]int{},
		cardHolders: map[onMachine][]*Holding{},
	}
	for n, node := range nodes {
		l.byName[onMachine{node.Machine, node.Name}] = n
		l.byMachine[node.Machine] = append(l.byMachine[node.Machine], n)
		l.accounts[n].free = make(Resources, len(node.Capacity))
		for name, amount := range node.Capacity {
			l.accounts[n].free[name] = max(withoutCards(name, amount, node.GPUs), 0)
		}
	}

	strays := map[onMachine]int64{}
	for i := range holdings {
		h := &holdings[i]
		homes := l.homes(h)
		if len(homes) == 0 {
			continue
		}
		home := &l.accounts[homes[0]]
		home.residents = append(home.residents, h)
		for _, uuid := range h.GPUs {
			card := onMachine{h.Machine, uuid}
			l.cardHolders[card] = append(l.cardHolders[card], h)
		}
		for name, amount := range h.Resources {
			amount = max(withoutCards(name, amount, h.GPUs), 0)
			if key := (onMachine{h.Machine, name}); len(homes) > 1 {
				strays[key] = add(strays[key], amount)
			} else {
				home.charge(name, amount)
			}
		}
	}
	for key, amount := range strays {
		for _, n := range l.byMachine[key.machine] {
			amount -= l.accounts[n].charge(key.name, amount)
		}
	}

	for n, node := range nodes {
		a := &l.accounts[n]
		a.cards = slices.DeleteFunc(slices.Clone(node.cards()), func(uuid string) bool {
			return l.cardHolders[onMachine{node.Machine, uuid}] != nil
		})
		if len(a.cards) > 0 {
			a.free[GPU] += int64(len(a.cards))
		}
	}
	return l
}

// homes are the nodes that a holding may be charged to.
func (l *ledger) homes(h *Holding) []int {
	if n, ok := l.byName[onMachine{h.Machine, h.Node}]; ok {
		return []int{n}
	}
	return l.byMachine[h.Machine]
}

// charge takes as much of an amount as is free, and returns that.
func (a *account) charge(resource string, amount int64) int64 {
	if amount = min(amount, a.free[resource]); amount > 0 {
		a.free[resource] -= amount
	}
	return amount
}

// withoutCards leaves, of an amount of GPUs, those that only a plan pretends to have.
func withoutCards(resource string, amount int64, cards []string) int64 {
	if resource == GPU && amount > 0 {
		return amount - int64(len(cards))
	}
	return amount
}

// cards are the GPUs that the node hands out.
func (n Node) cards() []string {
	return n.GPUs[:max(min(int64(len(n.GPUs)), n.Capacity[GPU]), 0)]
}
