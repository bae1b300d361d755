package document

import (
	"regexp"
	"slices"
	"strconv"
)

var plainKey = regexp.MustCompile(`^[\w-]+$`)

// Place is a path into a document. It need not exist there: then its Node is
// nil, and its Line is that of the nearest value that does.
type Place struct {
	Node   *Node
	Line   int
	parent *Place
	key    string
	index  int // -1 in a map
}

// Root is the place of a whole document.
func Root(node *Node) *Place { return &Place{Node: node, Line: node.Line} }

// Key goes down through maps.
func (p *Place) Key(keys ...string) *Place {
	for _, key := range keys {
		child := &Place{Line: p.Line, parent: p, key: key, index: -1}
		if p.Node != nil {
			if i, ok := p.Node.index[key]; ok {
				child.Node, child.Line = p.Node.fields[i].value, p.Node.fields[i].line
			}
		}
		p = child
	}
	return p
}

// Index goes down into a list.
func (p *Place) Index(i int) *Place {
	child := &Place{Line: p.Line, parent: p, index: i}
	if i < p.Len() {
		child.Node, child.Line = p.Node.items[i], p.Node.items[i].Line
	}
	return child
}

// Len is the length of the list here, or 0.
func (p *Place) Len() int {
	if p.Node == nil {
		return 0
	}
	return len(p.Node.items)
}

// Items are those of the list here.
func (p *Place) Items() []*Place {
	items := make([]*Place, p.Len())
	for i := range items {
		items[i] = p.Index(i)
	}
	return items
}

// Children are the items or the entries of the value here.
func (p *Place) Children() []*Place {
	children := p.Items()
	for _, key := range p.Keys() {
		children = append(children, p.Key(key))
	}
	return children
}

// Keys are those of the map here, in the file's order.
func (p *Place) Keys() []string {
	if p.Node == nil {
		return nil
	}
	keys := make([]string, len(p.Node.fields))
	for i, f := range p.Node.fields {
		keys[i] = f.key
	}
	return keys
}

// Size counts the values here and below, and the bytes of their text and keys.
func (p *Place) Size() (values, textBytes int) {
	var b budget
	p.Node.measure(&b)
	return b.values, b.textBytes
}

func (n *Node) measure(b *budget) {
	if n == nil {
		return
	}
	b.values, b.textBytes = b.values+1, b.textBytes+len(n.Text)
	for _, item := range n.items {
		item.measure(b)
	}
	for _, f := range n.fields {
		b.textBytes += len(f.key)
		f.value.measure(b)
	}
}

// Is reports whether there is a value of that kind here.
func (p *Place) Is(kind Kind) bool { return p.Node != nil && p.Node.Kind == kind }

// Set reports whether there is a value here, other than null.
func (p *Place) Set() bool { return p.Node != nil && p.Node.Kind != Null }

// Text is the scalar here as it was written, or "".
func (p *Place) Text() string {
	if !p.Set() {
		return ""
	}
	return p.Node.Text
}

// Misspelling looks at the first key of this path that is absent, and finds an
// unknown key beside it that resembles it. written is nil if there is none.
func (p *Place) Misspelling() (written *Place, meant string) {
	if p.Node != nil {
		return nil, ""
	}
	for p.parent.Node == nil {
		p = p.parent
	}
	unknown := slices.DeleteFunc(p.parent.Keys(), func(key string) bool { return p.parent.Key(key).Node.known })
	if key := Closest(p.key, unknown); key != "" {
		return p.parent.Key(key), p.key
	}
	return nil, ""
}

// Name is the last key of the path.
func (p *Place) Name() string { return p.key }

// Path reads like "spec.containers[0].resources.limits[nvidia.com/gpu]".
func (p *Place) Path() string {
	var places []*Place
	for ; p.parent != nil; p = p.parent {
		places = append(places, p)
	}
	path := ""
	for _, step := range slices.Backward(places) {
		if step.index < 0 {
			path = JoinKey(path, step.key)
		} else {
			path += "[" + strconv.Itoa(step.writtenIndex()) + "]"
		}
	}
	return path
}

func (p *Place) writtenIndex() int {
	if p.Node == nil {
		return p.index
	}
	return p.index + p.Node.removedBefore
}

// JoinKey adds a key to a path.
func JoinKey(path, key string) string {
	switch key = shorten(key); {
	case !plainKey.MatchString(key):
		return path + "[" + key + "]"
	case path == "":
		return key
	}
	return path + "." + key
}

// Templates gives the line of each Template at or below this place that hasn't been reported as unusable.
func (p *Place) Templates() []int { return p.Node.templates(nil) }

func (n *Node) templates(lines []int) []int {
	switch {
	case n == nil || n.broken:
		return lines
	case n.Kind == Template:
		return append(lines, n.Line)
	}
	for _, item := range n.items {
		lines = item.templates(lines)
	}
	for _, f := range n.fields {
		lines = f.value.templates(lines)
	}
	return lines
}

// Break records that the value here is unusable, so that what follows from that needn't be reported.
func (p *Place) Break() {
	if p.Node != nil {
		p.Node.broken = true
	}
	for ; p != nil; p = p.parent {
		if p.Node != nil {
			p.Node.damaged = true
		}
	}
}

// Broken reports whether the value here, or one that holds it, is unusable.
func (p *Place) Broken() bool {
	for ; p != nil; p = p.parent {
		if p.Node != nil && p.Node.broken {
			return true
		}
	}
	return false
}

// Damaged reports whether the value here is broken, or holds one that is.
func (p *Place) Damaged() bool { return p.Broken() || (p.Node != nil && p.Node.damaged) }
