package document

import (
	"bytes"
	"strings"
)

// counter finds a lower bound on the number of values in YAML text. The parser
// builds a whole document before anything can be counted, which takes many
// seconds on millions of values. Comments and scalars are skipped, so no text in them counts.
type counter struct {
	text   []byte
	at     int
	values int
}

// checkCount refuses text that is sure to be over MaxValues.
func checkCount(text []byte) *Error {
	c := &counter{text: text}
	if c.count(); c.values > MaxValues {
		return tooMany(1 + bytes.Count(text[:c.at-1], []byte("\n")))
	}
	return nil
}

func (c *counter) count() {
	for parent := -1; c.at < len(c.text) && c.values <= MaxValues; c.skipLine() {
		parent = c.line(parent)
	}
}

// line reads a line in block style. It takes and returns the column of the latest key or dash.
func (c *counter) line(parent int) int {
	start := c.at
	if isMarker(c.text[c.at:]) {
		c.at, parent = c.at+3, -1
	}
	for column, anchored := 0, false; c.values <= MaxValues; {
		c.skipBlanks()
		if !anchored { // A key's column is that of its anchor or tag.
			column = c.at - start
		}
		b := c.peek()
		switch anchored = b == '&' || b == '!'; {
		case b == '\n' || b == '#':
			return parent
		case anchored:
			c.skipProperty()
		case (b == '-' || b == '?' || b == ':') && c.blankAt(c.at+1):
			c.at, c.values, parent = c.at+1, c.values+1, column
		case b != '|' && b != '>' && c.key():
			c.values, parent = c.values+2, column
		default:
			c.skipDeeperThan(parent)
			return parent
		}
	}
	return parent
}

// isMarker reports whether text starts with the mark of a document's start or end.
func isMarker(text []byte) bool {
	return (bytes.HasPrefix(text, []byte("---")) || bytes.HasPrefix(text, []byte("..."))) && (len(text) == 3 || text[3] <= ' ')
}

// skipProperty passes over an anchor or a tag. Only a tag may have commas and brackets in it.
func (c *counter) skipProperty() {
	tag := c.peek() == '!'
	c.skipWhile(func(b byte) bool { return b > ' ' && (tag || strings.IndexByte(",]}:?", b) < 0) })
}

// key passes over a scalar or a collection in brackets, and reports whether it was a key.
func (c *counter) key() bool {
	switch c.peek() {
	case '"', '\'':
		c.quoted()
	case '[', '{':
		c.flow()
	default:
		for c.peek() != '\n' && !c.endsPlain() {
			c.at++
		}
	}
	if c.skipBlanks(); c.peek() != ':' || !c.blankAt(c.at+1) {
		return false
	}
	c.at++
	return true
}

// endsPlain reports whether a key's colon or a comment is next.
func (c *counter) endsPlain() bool {
	return c.peek() == ':' && c.blankAt(c.at+1) || c.peek() == '#' && c.blankAt(c.at-1)
}

// skipDeeperThan goes to the end of the last line that a plain or block scalar can run on to.
func (c *counter) skipDeeperThan(column int) {
	c.skipWhile(func(b byte) bool { return b != '\n' })
	for line := range bytes.Lines(c.text[min(c.at+1, len(c.text)):]) {
		if rest := bytes.TrimLeft(line, " "); len(line)-len(rest) <= column && len(bytes.TrimSpace(rest)) > 0 || isMarker(line) {
			return
		}
		c.at += len(line)
	}
	c.at = len(c.text)
}

// flow counts the items, keys and values that are written in a collection in brackets.
func (c *counter) flow() {
	for depth, awaited := 0, false; c.at < len(c.text) && c.values <= MaxValues; {
		b := c.peek()
		if awaited && strings.IndexByte(" \t\n#,]}", b) < 0 {
			c.values, awaited = c.values+1, false
		}
		switch b {
		case '[', '{':
			c.at, depth, awaited = c.at+1, depth+1, true
		case ',', ':':
			c.at, awaited = c.at+1, true
		case ']', '}':
			if c.at, depth, awaited = c.at+1, depth-1, false; depth == 0 {
				return
			}
		case ' ', '\t', '\n', '?':
			c.at++
		case '#':
			c.skipLine()
		case '&', '!':
			c.skipProperty()
		case '"', '\'':
			c.quoted()
		default:
			c.plainInFlow()
		}
	}
}

func (c *counter) plainInFlow() {
	for c.at++; c.at < len(c.text); c.at++ {
		if strings.IndexByte(",[]{}", c.peek()) >= 0 || c.endsPlain() {
			return
		}
	}
}

func (c *counter) quoted() {
	quote := c.peek()
	for c.at++; c.at < len(c.text); c.at++ {
		escaped := quote == '"' && c.peek() == '\\' || quote == '\'' && bytes.HasPrefix(c.text[c.at:], []byte("''"))
		if escaped {
			c.at++
		} else if c.peek() == quote {
			break
		}
	}
	c.at = min(c.at+1, len(c.text))
}

// peek sees a line end past the end of the text.
func (c *counter) peek() byte {
	if c.at < len(c.text) {
		return c.text[c.at]
	}
	return '\n'
}

func (c *counter) blankAt(i int) bool { return i < 0 || i >= len(c.text) || c.text[i] <= ' ' }

func (c *counter) skipWhile(matches func(byte) bool) {
	for c.at < len(c.text) && matches(c.text[c.at]) {
		c.at++
	}
}

func (c *counter) skipBlanks() { c.skipWhile(func(b byte) bool { return b == ' ' || b == '\t' }) }

func (c *counter) skipLine() {
	c.skipWhile(func(b byte) bool { return b != '\n' })
	c.at = min(c.at+1, len(c.text))
}
