package dump

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// A List is parsed an item at a time. That keeps memory small, fits each item
// within a manifest's limits, and saves the rest of a file that is damaged or cut short.

// piece is text that parses by itself.
type piece struct {
	text []byte
	// before counts the file's lines before it.
	before int
}

// chatter is how the lines begin that a terminal shows around kubectl's output, but for those of its log.
var (
	chatter    = []string{"$ ", "#", "//", "```", "Error from server", "error: ", "Warning: ", "No resources found", "Cluster info dumped"}
	kubectlLog = regexp.MustCompile(`^[EWI]\d{4} \d\d:`)
)

// isChatter looks at the first byte first, since a dump may have a hundred million lines.
func isChatter(line []byte) bool {
	for _, start := range chatter {
		if line[0] == start[0] && bytes.HasPrefix(line, []byte(start)) {
			return true
		}
	}
	return 'E' <= line[0] && line[0] <= 'W' && kubectlLog.Match(line)
}

func blankChatter(data []byte) {
	for line := range bytes.Lines(data) {
		if line[0] > ' ' && isChatter(line) {
			for i := range bytes.TrimRight(line, "\r\n") {
				line[i] = ' '
			}
		}
	}
}

func (r *reader) readObjects(name string, data []byte) error {
	blankChatter(data)
	split := splitYAML
	if start := bytes.TrimSpace(data); bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		split = splitJSON
	}
	pieces := split(data, r.left.parts)
	if err := r.spendParts(len(pieces)); err != nil {
		return err
	}
	var damage []string
	aliased := false
	for _, p := range pieces {
		if len(bytes.TrimSpace(p.text)) > document.MaxTextBytes {
			return refuse("%s: this object is over the limit of %d MiB; give what kubectl get -o yaml prints", Source{name, p.before + 1}, document.MaxTextBytes>>20)
		}
		file := document.Parse(p.text)
		if err := r.addDocuments(name, p, file); err != nil {
			return err
		}
		if err := file.Err; err != nil {
			aliased = aliased || err.NoAnchor
			if len(damage) <= maxProblems {
				damage = append(damage, fmt.Sprintf("the object at %s, which is %s", Source{name, p.before + max(err.Line, 1)}, strings.TrimPrefix(err.Message, "is ")))
			}
		}
	}
	if len(damage) > 0 && len(data) <= document.MaxTextBytes {
		// One item may use another's anchor. Only then must the whole file be within a manifest's limits.
		if file := document.Parse(data); file.Err == nil || file.Err.Limit && aliased {
			return r.addDocuments(name, piece{text: data}, file)
		}
	}
	for _, problem := range damage {
		r.problem("%s", problem)
	}
	return nil
}

func (r *reader) addDocuments(name string, p piece, file document.File) error {
	if file.Err != nil && file.Err.Limit {
		return refuse("%s: %s", Source{name, p.before + file.Err.Line}, file.Err.Message)
	}
	var values, textBytes int
	for _, node := range file.Documents {
		v, t := document.Root(node).Size()
		values, textBytes = values+v, textBytes+t
	}
	// Only aliases give more than was written.
	if r.left.values -= max(values-len(p.text), 0); r.left.values < 0 {
		return refuse("%s: aliases expand to more than the limit of %d values", name, document.MaxValues)
	}
	r.left.decoded += int64(growth*len(p.text) - max(textBytes-len(p.text), 0))
	for _, node := range file.Documents {
		r.add(object{document.Root(node), name, p.before})
	}
	if r.left.decoded < 0 {
		return refuse("the dump's objects, once read, are over the limit of %d MiB of memory plus %d times their text; collect one job, or one namespace", maxBytes>>20, growth)
	}
	return nil
}

// mostTopKeys is far more than any object has.
const mostTopKeys = 100

var topKey = regexp.MustCompile(`^(\w+):\s*(\S?)`)

// splitYAML also parts outputs that were appended to one file with no "---" between them.
// Like splitJSON, it stops once it has more than the most pieces.
func splitYAML(data []byte, most int) (pieces []piece) {
	var start, startLine, offset, number int
	cut := func() {
		if len(bytes.TrimSpace(data[start:offset])) > 0 {
			pieces = append(pieces, piece{data[start:offset], startLine})
		}
		start, startLine = offset, number
	}
	keys := map[string]bool{}
	inItems, itemIndent := false, -1
	for line := range bytes.Lines(data) {
		if len(pieces) > most {
			return pieces
		}
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		switch {
		case inItems && isItem(content) && (itemIndent < 0 || indent == itemIndent):
			cut()
			itemIndent = indent
		case line[0] <= ' ':
		case bytes.HasPrefix(line, []byte("---")) && len(bytes.TrimSpace(line)) == 3:
			cut()
			keys, inItems = map[string]bool{}, false
		case !inItems && len(keys) == 0 && isItem(content):
			cut()
			inItems, itemIndent = true, 0
		default:
			match := topKey.FindSubmatch(line[:min(len(line), 256)])
			if match == nil {
				break
			}
			key := string(match[1])
			if inItems || keys[key] {
				cut()
			}
			if keys[key] {
				keys = map[string]bool{}
			}
			if len(keys) < mostTopKeys {
				keys[key] = true
			}
			inItems, itemIndent = key == "items" && len(match[2]) == 0, -1
		}
		offset, number = offset+len(line), number+1
	}
	cut()
	return pieces
}

func isItem(content []byte) bool { return len(content) > 1 && content[0] == '-' && content[1] <= ' ' }

// largestObject is about what a cluster can store.
const largestObject = 2 << 20

// splitJSON leaves whatever follows a syntax error as one piece, for the parser to describe.
func splitJSON(data []byte, most int) (pieces []piece) {
	var counted, lines, done int
	add := func(start, end int) {
		lines, counted, done = lines+bytes.Count(data[counted:start], []byte("\n")), start, end
		pieces = append(pieces, piece{data[start:end], lines})
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	offset := func() int { return int(decoder.InputOffset()) }
	var value json.RawMessage
	inList := false
	// items reads the rest of an array.
	items := func() bool {
		for decoder.More() {
			if len(pieces) > most || decoder.Decode(&value) != nil {
				return false
			}
			add(offset()-len(value), offset())
			inList = true
		}
		_, err := decoder.Token()
		inList = inList && err != nil
		return err == nil
	}
	// object reads the rest of an object, which is a piece unless it has items.
	object := func() bool {
		start, list := offset()-1, false
		for decoder.More() {
			key, err := decoder.Token()
			if err != nil {
				return false
			}
			if key == "items" && bytes.HasPrefix(bytes.TrimLeft(data[offset():], ": \t\r\n"), []byte("[")) {
				if _, err := decoder.Token(); err != nil || !items() {
					return false
				}
				list = true
			} else if decoder.Decode(&value) != nil {
				return false
			}
		}
		if _, err := decoder.Token(); err != nil {
			return false
		}
		if !list {
			add(start, offset())
		}
		return true
	}
	for len(pieces) <= most {
		token, _ := decoder.Token()
		if ok := token == json.Delim('{') && object() || token == json.Delim('[') && items(); !ok {
			break
		}
		done = offset()
	}
	if rest := bytes.TrimLeft(data[done:], ", \t\r\n"); len(rest) > 0 {
		start := len(data) - len(rest)
		if inList {
			// The error is in the next item, and the others would only take the piece over a limit.
			rest = rest[:min(len(rest), largestObject)]
		}
		add(start, start+len(rest))
	}
	return pieces
}
