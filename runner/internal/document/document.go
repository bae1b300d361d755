// Package document reads YAML and JSON as kubectl does, into trees that
// remember their lines, and fills Go values from those trees.
package document

import (
	"bytes"
	"fmt"
)

// The limits on one file, with its aliases expanded.
const (
	MaxDepth     = 100
	MaxValues    = 1_000_000
	MaxTextBytes = 32 << 20
)

const space = " \t\n"

// Kind is the JSON type of a value.
type Kind int

// The kinds of value.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
	// Template is an unrendered {{ }}, which YAML reads as a map with a map for a key.
	Template
)

// Node is one value. No node is shared: each use of an alias is a copy.
type Node struct {
	Kind Kind
	Line int
	// Text is a scalar as it was written, less any quotes and escapes.
	Text string
	// literal is a Bool or a Number in JSON.
	literal string
	items   []*Node
	fields  []field
	index   map[string]int // into fields

	// origin is set for a value that came from Put.
	origin string
	// removedBefore counts the items that Remove took out ahead of this one.
	removedBefore int

	// known records that this value's key is a field of the type that it was decoded into.
	known bool
	// broken and damaged record that this value, or one inside it, was reported as unusable.
	broken, damaged bool
}

type field struct {
	key   string
	line  int
	value *Node
	// shadowed is the line of an earlier entry with this key, which this one replaced.
	shadowed int
	// merged is set for an entry that came through "<<". Replacing one of those is no mistake.
	merged bool
}

// set adds an entry to a map. The last of two with one key wins.
func (n *Node) set(f field) {
	if i, ok := n.index[f.key]; ok {
		if !n.fields[i].merged {
			f.shadowed = n.fields[i].line
		}
		n.fields[i] = f
		return
	}
	if n.index == nil {
		n.index = map[string]int{}
	}
	n.index[f.key] = len(n.fields)
	n.fields = append(n.fields, f)
}

// Error is why the rest of a file can't be read. Line is 0 if it isn't known.
// The message repeats none of the file's text, which may be a Secret's.
type Error struct {
	Line    int
	Message string
	// Limit says that the file is over one of the limits, and NoAnchor that an alias refers to nothing.
	Limit, NoAnchor bool
}

// File is what could be read of a file.
type File struct {
	// Documents leaves out the empty ones.
	Documents []*Node
	// BadTextLine is the first line with bytes that aren't UTF-8, which were replaced; or 0.
	BadTextLine int
	// Err follows the last of Documents.
	Err *Error
}

// Parse reads a stream of YAML documents or of JSON values.
func Parse(data []byte) File {
	text, badLine := toUTF8(data)
	file := File{BadTextLine: badLine}
	if file.Err = checkCharacters(text); file.Err != nil {
		return file
	}
	if !startsLikeJSON(text) {
		file.Documents, file.Err = parseYAML(text)
		return file
	}
	file.Documents, file.Err = parseJSON(text)
	if file.Err != nil && !file.Err.Limit {
		// It may be YAML's flow style, or JSON values with "---" between them.
		if documents, err := parseYAML(text); err == nil || err.Limit {
			file.Documents, file.Err = documents, err
		}
	}
	return file
}

func startsLikeJSON(text []byte) bool {
	rest, ok := bytes.CutPrefix(bytes.TrimLeft(text, space), []byte("{"))
	return ok && bytes.HasPrefix(bytes.TrimLeft(rest, space), []byte(`"`))
}

// budget counts what a file expands to.
type budget struct{ values, textBytes int }

func (b *budget) spend(line, depth int, text string) *Error {
	b.values++
	b.textBytes += len(text)
	switch {
	case depth > MaxDepth:
		return tooDeep(line)
	case b.values > MaxValues:
		return tooMany(line)
	case b.textBytes > MaxTextBytes:
		return limitError(line, "the file, with its aliases expanded, is over the limit of %d MiB of text", MaxTextBytes>>20)
	}
	return nil
}

func tooMany(line int) *Error {
	return limitError(line, "the file, with its aliases expanded, is over the limit of %d values", MaxValues)
}

func tooDeep(line int) *Error {
	return limitError(line, "values are nested deeper than the limit of %d levels", MaxDepth)
}

func limitError(line int, format string, limit int) *Error {
	return &Error{Line: line, Message: fmt.Sprintf(format, limit), Limit: true}
}
