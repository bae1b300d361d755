package document

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// plainText can be nothing but a string, in YAML 1.1 and 1.2, unless it is a boolean or null.
	plainText = regexp.MustCompile(`^([A-Za-z/]|--[a-z])[ -~]*$`)
	// blockText is lines that a block scalar holds as they are.
	blockText = regexp.MustCompile(`^[!-~][ -~]*\n[ -~\n]*$`)
)

// WriteYAML writes maps, lists and scalars as one document. It quotes whatever
// isn't plainly a string: encoders leave some text bare, such as "<<", that readers take for something else.
func WriteYAML(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(yamlNode(value)); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return text.Bytes(), err
}

func yamlNode(value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if value[key] != nil {
				node.Content = append(node.Content, yamlNode(key), yamlNode(value[key]))
			}
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, yamlNode(item))
		}
	case string:
		node.Value = value
		if _, isBool := booleans[value]; blockText.MatchString(value) {
			node.Style = yaml.LiteralStyle
		} else if isBool || strings.EqualFold(value, "null") || !plainText.MatchString(value) {
			node.Style = yaml.DoubleQuotedStyle
		}
	default:
		node.Value = fmt.Sprint(value)
	}
	return node
}
