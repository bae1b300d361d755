package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// booleans are YAML 1.1's, which is the version that kubectl reads.
var booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true,
	"on": true, "On": true, "ON": true, "true": true, "True": true, "TRUE": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false,
	"off": false, "Off": false, "OFF": false, "false": false, "False": false, "FALSE": false,
}

var (
	syntaxError   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

// strays match lines that come from outside YAML, and that the parser trips over later or elsewhere.
var strays = []struct {
	line *regexp.Regexp
	fix  string
}{
	{regexp.MustCompile(`(?m)^[^#"'\n]*\{[{%]`), "an unrendered placeholder: render the template first"},
	{regexp.MustCompile("(?m)^```"), "a Markdown code fence: remove it"},
	{regexp.MustCompile(`(?m)^[ \t]*//`), "a // comment: remove it"},
	{regexp.MustCompile(`(?m)^[ \t]*(-|(- )?[\w./-]+:)?\x{a0}`), "a no-break space: replace it with a plain one"},
}

func parseYAML(text []byte) ([]*Node, *Error) {
	if err := checkCount(text); err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var (
		documents []*Node
		converter converter
	)
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, explainSyntax(err, text)
		}
		for _, root := range document.Content {
			node, err := converter.convert(root, 0)
			if err != nil {
				return documents, err
			}
			if node.Kind != Null {
				documents = append(documents, node)
			}
		}
	}
}

func explainSyntax(err error, text []byte) *Error {
	match := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	if strings.Contains(match[2], "exceeded max depth") {
		return tooDeep(line)
	}
	if anchor := unknownAnchor.FindStringSubmatch(match[2]); anchor != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+anchor[1]))
		return &Error{Line: 1 + bytes.Count(before, []byte("\n")), Message: `not valid YAML: an alias has no anchor before it; add one, or quote a value that starts with "*"`, NoAnchor: true}
	}
	fix := "check the indentation and the quotes from this line on"
	if stray := findStray(text); stray != "" {
		fix = stray
	} else if strings.Contains(match[2], "tab character") || tabIndented(text, line) {
		fix = "indent with spaces, not tabs"
	} else if line == 0 {
		fix = "check the indentation, the quotes and the anchors"
	}
	return &Error{Line: line, Message: "not valid YAML: " + match[2] + "; " + fix}
}

func findStray(text []byte) string {
	for _, stray := range strays {
		if found := stray.line.FindIndex(text); found != nil {
			return fmt.Sprintf("line %d has %s", 1+bytes.Count(text[:found[0]], []byte("\n")), stray.fix)
		}
	}
	return ""
}

func tabIndented(text []byte, number int) bool {
	for line := range bytes.Lines(text) {
		if number--; number == 0 {
			return bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t"))
		}
	}
	return false
}

type converter struct{ budget }

// convert copies a tree and expands its aliases. The depth limit also ends an alias that holds itself.
func (c *converter) convert(source *yaml.Node, depth int) (*Node, *Error) {
	line := source.Line
	if source.Kind == yaml.AliasNode {
		source = source.Alias
	}
	if err := c.spend(line, depth, source.Value); err != nil {
		return nil, err
	}
	node := &Node{Line: line}
	switch source.Kind {
	case yaml.MappingNode:
		if isTemplate(source) {
			node.Kind, node.Text = Template, "{{ ... }}"
			return node, nil
		}
		node.Kind = Map
		return node, c.fillMap(node, source.Content, depth+1)
	case yaml.SequenceNode:
		node.Kind = List
		for _, content := range source.Content {
			item, err := c.convert(content, depth+1)
			if err != nil {
				return nil, err
			}
			node.items = append(node.items, item)
		}
		return node, nil
	default:
		return node, fillScalar(node, source)
	}
}

func isTemplate(source *yaml.Node) bool {
	return source.Style&yaml.FlowStyle != 0 && len(source.Content) == 2 && source.Content[0].Kind == yaml.MappingNode
}

func (c *converter) fillMap(node *Node, pairs []*yaml.Node, depth int) *Error {
	for i := 0; i+1 < len(pairs); i += 2 {
		key, err := c.convert(pairs[i], depth)
		if err != nil {
			return err
		}
		value, err := c.convert(pairs[i+1], depth)
		if err != nil {
			return err
		}
		switch {
		case key.Kind == Map || key.Kind == Template:
			return &Error{Line: key.Line, Message: "has an unrendered {{ }} placeholder, or a map where a key belongs; render the template first"}
		case key.Kind == List:
			return &Error{Line: key.Line, Message: "has a list where a key belongs; quote it"}
		case pairs[i].ShortTag() != "!!merge":
			node.set(field{key: keyText(key), line: key.Line, value: value})
		case value.Kind == List:
			err = c.merge(node, key.Line, value.items...)
		default:
			err = c.merge(node, key.Line, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keyText is the string that a key becomes in JSON.
func keyText(key *Node) string {
	if key.literal != "" {
		return key.literal
	}
	return key.Text
}

// merge applies the "<<" on a line. The earlier source wins. As in kubectl, and
// unlike in the YAML standard, it also replaces the map's own keys above it.
func (c *converter) merge(node *Node, line int, sources ...*Node) *Error {
	for _, source := range slices.Backward(sources) {
		if source.Kind != Map {
			return &Error{Line: source.Line, Message: `"<<" merges only maps; give it an alias of a map, or a list of those`}
		}
		for _, f := range source.fields {
			// Merges within merges copy an entry at every level.
			if err := c.spend(line, 0, ""); err != nil {
				return err
			}
			if i, ok := node.index[f.key]; ok && !node.fields[i].merged {
				f.line = line
			}
			f.merged = true
			node.set(f)
		}
	}
	return nil
}

func fillScalar(node *Node, source *yaml.Node) *Error {
	node.Kind, node.Text = String, source.Value
	tag := source.ShortTag()
	if truth, ok := booleans[source.Value]; ok && (source.Style == 0 || tag == "!!bool") {
		node.Kind, node.literal = Bool, strconv.FormatBool(truth)
		return nil
	}
	var err error
	switch tag {
	case "!!null":
		node.Kind = Null
	case "!!binary":
		err = source.Decode(&node.Text)
	case "!!int", "!!float":
		var number any
		err = source.Decode(&number)
		node.Kind, node.literal = Number, fmt.Sprint(number)
	}
	if err != nil {
		return &Error{Line: node.Line, Message: fmt.Sprintf("has a value that is not a valid %s; remove the tag", tag)}
	}
	return nil
}
