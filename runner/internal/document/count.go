package document

import "bytes"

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
	if bytes.HasPrefix(c.text[c.at:], []byte("---")) && c.blankAt(c.at+3) {
		c.at, parent = c.at+3, -1
	}
	for anchored := false; c.values <= MaxValues; {
		c.skipWhile(func(b byte) bool { return b == ' ' || b == '\t' })
		column := c.at - start
		switch b := c.peek(); {
		case b == '\n' || b == '#':
			return parent
		case (b == '-' || b == '?' || b == ':') && c.blankAt(c.at+1):
			c.at, c.values, parent = c.at+1, c.values+1, column
		case b == '&' || b == '!':
			c.skipWhile(func(b byte) bool { return b > ' ' })
			anchored = true
		case b == '[' || b == '{':
			c.flow()
			return parent
		case b != '|' && b != '>' && c.key():
			if c.values += 2; !anchored { // An anchor hides the key's column, and a smaller one only skips more.
				parent = column
			}
		default:
			c.skipDeeperThan(parent)
			return parent
		}
	}
	return parent
}

// key passes over a scalar, and reports whether it was a key.
func (c *counter) key() bool {
	if b := c.peek(); b == '"' || b == '\'' {
		c.quoted()
	}
	for ; c.peek() != '\n' && (c.peek() != '#' || !c.blankAt(c.at-1)); c.at++ {
		if c.peek() == ':' && c.blankAt(c.at+1) {
			c.at++
			return true
		}
	}
	return false
}

// skipDeeperThan goes to the end of the last line that a plain or block scalar can run on to.
func (c *counter) skipDeeperThan(column int) {
	c.skipWhile(func(b byte) bool { return b != '\n' })
	for line := range bytes.Lines(c.text[min(c.at+1, len(c.text)):]) {
		if rest := bytes.TrimLeft(line, " "); len(line)-len(rest) <= column && len(bytes.TrimSpace(rest)) > 0 {
			return
		}
		c.at += len(line)
	}
	c.at = len(c.text)
}

// flow counts the commas of a collection in brackets, and each collection that opens another.
func (c *counter) flow() {
	for depth := 0; c.at < len(c.text) && c.values <= MaxValues; {
		switch b := c.peek(); {
		case (b == '"' || b == '\'') && bytes.IndexByte([]byte(" \t\n[{,:"), c.text[c.at-1]) >= 0:
			c.quoted()
			continue
		case b == '#' && c.blankAt(c.at-1):
			c.skipLine()
			continue
		case b == ',':
			c.values++
		case b == '[' || b == '{':
			if depth++; depth > 1 && c.text[c.at-1] == '[' {
				c.values++
			}
		case b == ']' || b == '}':
			depth--
		}
		if c.at++; depth == 0 {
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

func (c *counter) skipLine() {
	c.skipWhile(func(b byte) bool { return b != '\n' })
	c.at = min(c.at+1, len(c.text))
}
