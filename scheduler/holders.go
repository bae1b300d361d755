package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A message names this many holders at most, each with this many characters.
const (
	maxNamed     = 5
	maxNameRunes = 120
)

// holder is a run or a program, with what it has that the gang lacks.
type holder struct {
	name     string
	kind     HolderKind
	priority int
	sequence uint64
	has      Resources
	cards    map[onMachine]bool
}

// holderLines say who is in the way: those that hold what the gang lacks, and those that wait for it.
func (r *report) holderLines(holdings []Holding) []string {
	var holding, ahead []string
	for _, h := range r.holders(holdings) {
		if h.kind == awaited {
			ahead = append(ahead, h.name)
		} else {
			holding = append(holding, h.String())
		}
	}
	var lines []string
	if len(holding) > 0 {
		lines = append(lines, "Held by: "+firstFew(holding, "; ")+".")
	}
	if len(ahead) > 0 {
		lines = append(lines, "It waits behind "+firstFew(ahead, ", ")+".")
	}
	return lines
}

// holders come in the queue's order.
func (r *report) holders(holdings []Holding) []*holder {
	wanted := map[onMachine]bool{}
	if gpu := slices.Index(r.resources, GPU); r.short[GPU] {
		for n, node := range r.Nodes {
			for _, uuid := range node.cards() {
				wanted[onMachine{node.Machine, uuid}] = r.serves(n, gpu)
			}
		}
	}
	type identity struct {
		name string
		kind HolderKind
	}
	found := map[identity]*holder{}
	for i := range holdings {
		h := &holdings[i]
		has := r.contested(h)
		cards := slices.DeleteFunc(slices.Clone(h.GPUs), func(uuid string) bool { return !wanted[onMachine{h.Machine, uuid}] })
		if h.Kind == Program && r.UseBusyGPUs || len(has) == 0 && len(cards) == 0 && !r.isRepelledBy(h) {
			continue
		}
		id := identity{fmt.Sprintf("%.*s", maxNameRunes, cmp.Or(h.Holder, "run "+h.Gang)), h.Kind}
		if found[id] == nil {
			found[id] = &holder{id.name, h.Kind, h.Priority, h.Sequence, Resources{}, map[onMachine]bool{}}
		}
		sum := found[id]
		for name, amount := range has {
			sum.has[name] = add(sum.has[name], amount)
		}
		for _, uuid := range cards {
			sum.cards[onMachine{h.Machine, uuid}] = true
			sum.has[GPU] = int64(len(sum.cards))
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *holder) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.sequence, b.sequence), cmp.Compare(a.name, b.name), cmp.Compare(a.kind, b.kind))
	})
}

// contested is what a holding has that the gang lacks, cards aside.
func (r *report) contested(h *Holding) Resources {
	has := Resources{}
	for i, name := range r.resources {
		serves := func(n int) bool { return r.serves(n, i) }
		if r.short[name] && name != GPU && h.Resources[name] > 0 && slices.ContainsFunc(r.homes(h), serves) {
			has[name] = h.Resources[name]
		}
	}
	return has
}

func (r *report) isRepelledBy(h *Holding) bool {
	homes := r.homes(h)
	return r.repelled && h.Kind != Program && len(homes) > 0 && r.useful[r.stuck][homes[0]] && r.classes[r.stuck].keptOffBy(h, h.pod())
}

func (h *holder) String() string {
	var amounts []string
	for _, name := range h.has.names() {
		amounts = append(amounts, Format(name, h.has[name])+" "+name)
	}
	text := h.name + " has " + cmp.Or(strings.Join(amounts, " and "), "a node that it can't share")
	switch h.kind {
	case Leaving:
		text += ", and is leaving"
	case Foreign:
		text += ", from another state directory"
	case Program:
		text += ", outside tfrun (--use-busy-gpus overlooks it)"
	}
	return text
}

func firstFew(items []string, separator string) string {
	if len(items) > maxNamed {
		items = append(items[:maxNamed:maxNamed], fmt.Sprintf("and %d more", len(items)-maxNamed))
	}
	return strings.Join(items, separator)
}
