package dump

import (
	"bytes"
	"encoding/json"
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

// aliasAllowance is how many values aliases may add to a whole dump.
const aliasAllowance = document.MaxValues

// chatter is what a terminal shows around kubectl's output.
var chatter = regexp.MustCompile("^(\\$ |#|//|```|Error from server|error: |Warning: |No resources found|Cluster info dumped|[EWI]\\d{4} \\d\\d:)")

func (r *reader) readObjects(name string, data []byte) error {
	for line := range bytes.Lines(data) {
		if line[0] != ' ' && chatter.Match(line) {
			copy(line, bytes.Repeat([]byte(" "), len(bytes.TrimRight(line, "\r\n"))))
		}
	}
	split := splitYAML
	if start := bytes.TrimSpace(data); bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		split = splitJSON
	}
	var damage []Source
	var messages []string
	for _, p := range split(data) {
		file := document.Parse(p.text)
		if err := r.addDocuments(name, p, file); err != nil {
			return err
		}
		if file.Err != nil {
			damage, messages = append(damage, Source{name, p.before + max(file.Err.Line, 1)}), append(messages, file.Err.Message)
		}
	}
	if len(damage) > 0 && len(data) <= document.MaxTextBytes {
		// One item may use another's anchor.
		if file := document.Parse(data); file.Err == nil || overLimit(file.Err) {
			return r.addDocuments(name, piece{text: data}, file)
		}
	}
	for i, at := range damage {
		r.problem("the object at %s, which is %s", at, strings.TrimPrefix(messages[i], "is "))
	}
	return nil
}

func overLimit(err *document.Error) bool {
	return err != nil && strings.Contains(err.Message, "the limit of")
}

func (r *reader) addDocuments(name string, p piece, file document.File) error {
	if overLimit(file.Err) {
		return refuse("%s: %s", Source{name, p.before + file.Err.Line}, file.Err.Message)
	}
	if bytes.Contains(p.text, []byte("&")) && bytes.Contains(p.text, []byte("*")) {
		expanded := 0
		for _, node := range file.Documents {
			expanded += countValues(document.Root(node))
		}
		if r.values -= max(expanded-len(p.text), 0); r.values < 0 {
			return refuse("%s: aliases expand to more than the limit of %d values", name, aliasAllowance)
		}
	}
	for _, node := range file.Documents {
		r.add(object{document.Root(node), name, p.before})
	}
	return nil
}

func countValues(at *document.Place) int {
	count := 1
	for _, child := range at.Children() {
		count += countValues(child)
	}
	return count
}

var topKey = regexp.MustCompile(`^(\w+):\s*(\S?)`)

// splitYAML also parts outputs that were appended to one file with no "---" between them.
func splitYAML(data []byte) (pieces []piece) {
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
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		switch {
		case inItems && isItem(content) && (itemIndent < 0 || indent == itemIndent):
			cut()
			itemIndent = indent
		case indent > 0:
		case bytes.HasPrefix(line, []byte("---")) && len(bytes.TrimSpace(line)) == 3:
			cut()
			keys, inItems = map[string]bool{}, false
		case !inItems && len(keys) == 0 && isItem(content):
			cut()
			inItems, itemIndent = true, 0
		default:
			match := topKey.FindSubmatch(line)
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
			keys[key] = true
			inItems, itemIndent = key == "items" && len(match[2]) == 0, -1
		}
		offset, number = offset+len(line), number+1
	}
	cut()
	return pieces
}

func isItem(content []byte) bool { return len(content) > 1 && content[0] == '-' && content[1] <= ' ' }

// splitJSON leaves whatever follows a syntax error as one piece, for the parser to describe.
func splitJSON(data []byte) (pieces []piece) {
	var counted, lines, done int
	add := func(start, end int) {
		lines, counted, done = lines+bytes.Count(data[counted:start], []byte("\n")), start, end
		pieces = append(pieces, piece{data[start:end], lines})
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	offset := func() int { return int(decoder.InputOffset()) }
	var value json.RawMessage
	// items reads the rest of an array.
	items := func() bool {
		for decoder.More() {
			if decoder.Decode(&value) != nil {
				return false
			}
			add(offset()-len(value), offset())
		}
		_, err := decoder.Token()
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
	for {
		token, _ := decoder.Token()
		if ok := token == json.Delim('{') && object() || token == json.Delim('[') && items(); !ok {
			break
		}
		done = offset()
	}
	if rest := bytes.TrimLeft(data[done:], ", \t\r\n"); len(rest) > 0 {
		add(len(data)-len(rest), len(data))
	}
	return pieces
}
