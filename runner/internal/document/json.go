package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
)

// strayCharacter matches the part of an error that tells of the text.
var strayCharacter = regexp.MustCompile(`invalid (character '.+?'( in literal .*)?|escape sequence .*)`)

// jsonParser exists because YAML parsers refuse some JSON: "\/", surrogate
// pairs, tabs, and several values in a row.
type jsonParser struct {
	budget
	text    []byte
	decoder *json.Decoder
	// line is that of the byte at offset.
	line, offset int
}

func parseJSON(text []byte) ([]*Node, *Error) {
	p := &jsonParser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	p.decoder.UseNumber()
	var documents []*Node
	for len(bytes.TrimLeft(text[p.offset:], space)) > 0 {
		node, err := p.value(0)
		if err != nil {
			return documents, err
		}
		if node.Kind != Null {
			documents = append(documents, node)
		}
	}
	return documents, nil
}

func (p *jsonParser) token() (json.Token, *Error) {
	token, err := p.decoder.Token()
	end := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, &Error{Line: p.line, Message: "not valid JSON: the file ends in the middle of a value"}
	case err != nil:
		return nil, &Error{Line: p.line, Message: "not valid JSON: " + strayCharacter.ReplaceAllString(err.Error(), "invalid character") + "; check the commas, quotes and brackets"}
	}
	return token, nil
}

func (p *jsonParser) value(depth int) (*Node, *Error) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	if err := p.spend(p.line, depth, ""); err != nil {
		return nil, err
	}
	node := &Node{Line: p.line}
	switch token := token.(type) {
	case string:
		node.Kind, node.Text = String, token
	case bool:
		node.Kind, node.Text = Bool, strconv.FormatBool(token)
		node.literal = node.Text
	case json.Number:
		node.Kind, node.Text, node.literal = Number, token.String(), token.String()
	case json.Delim:
		node.Kind = List
		if token == '{' {
			node.Kind = Map
		}
		return node, p.contents(node, depth+1)
	}
	return node, nil
}

// contents reads a list or a map up to its closing bracket.
func (p *jsonParser) contents(node *Node, depth int) *Error {
	for p.decoder.More() {
		first, err := p.value(depth)
		if err != nil {
			return err
		}
		if node.Kind == List {
			node.items = append(node.items, first)
			continue
		}
		value, err := p.value(depth)
		if err != nil {
			return err
		}
		node.set(field{key: first.Text, line: first.Line, value: value})
	}
	_, err := p.token()
	return err
}

// plain gives a value in a form that encoding/json can write.
func (n *Node) plain() any {
	switch n.Kind {
	case Bool, Number:
		return json.RawMessage(n.literal)
	case String:
		return n.Text
	case List:
		items := make([]any, len(n.items))
		for i, item := range n.items {
			items[i] = item.plain()
		}
		return items
	case Map:
		fields := map[string]any{}
		for _, f := range n.fields {
			fields[f.key] = f.value.plain()
		}
		return fields
	default:
		return nil
	}
}
