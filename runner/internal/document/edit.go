package document

import (
	"fmt"
	"maps"
	"slices"
)

// Put sets the value here to a string, a bool, a whole number or a map of those,
// and makes the maps and lists that lead to it. Origin says what gave the value.
// Below a value of another kind it does nothing, and leaves that to be reported.
func (p *Place) Put(value any, origin string) {
	node := build(value, p.Line)
	node.origin = origin
	p.put(node)
}

// Append is Put at the end of the list here.
func (p *Place) Append(value any, origin string) { p.Index(p.current().Len()).Put(value, origin) }

// Remove takes out the items of the list here that match. The others keep the paths that they have in the file.
func (p *Place) Remove(matches func(item *Place) bool) {
	if p = p.current(); !p.Is(List) {
		return
	}
	var kept []*Node
	for i, item := range p.Items() {
		if !matches(item) {
			item.Node.removedBefore += i - len(kept)
			kept = append(kept, item.Node)
		}
	}
	p.Node.items = kept
}

// Origin is what Put was told of the value here, or of one that holds it; or "".
func (p *Place) Origin() string {
	for ; p != nil; p = p.parent {
		if p.Node != nil && p.Node.origin != "" {
			return p.Node.origin
		}
	}
	return ""
}

// current follows the path again, since an edit may have changed what is on it.
func (p *Place) current() *Place {
	switch {
	case p.parent == nil:
		return p
	case p.index >= 0:
		return p.parent.current().Index(p.index)
	}
	return p.parent.current().Key(p.key)
}

func (p *Place) put(node *Node) {
	kind := Map
	if p.index >= 0 {
		kind = List
	}
	if !p.parent.current().Set() {
		p.parent.put(&Node{Kind: kind, Line: p.Line})
	}
	switch holder := p.parent.current(); {
	case !holder.Is(kind):
	case kind == Map:
		holder.Node.set(field{key: p.key, line: p.Line, value: node})
		holder.Node.fields[holder.Node.index[p.key]].shadowed = 0
	case p.index < holder.Len():
		holder.Node.items[p.index] = node
	default:
		holder.Node.items = append(holder.Node.items, node)
	}
}

func build(value any, line int) *Node {
	node := &Node{Line: line}
	switch value := value.(type) {
	case map[string]any:
		node.Kind = Map
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.set(field{key: key, line: line, value: build(value[key], line)})
		}
	case string:
		node.Kind, node.Text = String, value
	case bool:
		node.Kind, node.Text, node.literal = Bool, fmt.Sprint(value), fmt.Sprint(value)
	default:
		node.Kind, node.Text, node.literal = Number, fmt.Sprint(value), fmt.Sprint(value)
	}
	return node
}
