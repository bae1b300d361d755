package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// sigs.k8s.io/yaml is what kubectl reads YAML with.
func TestValuesAreReadAsKubectlReadsThem(t *testing.T) {
	for _, text := range []string{
		"a: [yes, No, on, OFF, y, n, True, tRue, 'yes', \"no\", !!str on, !!bool yes]",
		"a: [0644, 0o17, 0x1F, 0b11, 1_000, +1, -0, 089, 1:30]",
		"a: [1.0, .5, 1e3, 1.5e-3, 1e, 1.2.3, 12345678901234567890]",
		"a: [~, null, Null, '', 2024-01-02, 2024-01-02T03:04:05Z, !!binary aGk=]",
		"{1: a, yes: b, 0x10: c}",
		"a: |\n  yes\nb: >-\n  1\n",
		"a: 1\na: 2\n",
		"a: &a {p: 1}\nb: {p: 2, <<: *a}\n",
		"a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {<<: [*a, *b], p: 3}\nd: {'<<': 1}\n",
	} {
		file := Parse([]byte(text))
		if file.Err != nil {
			t.Errorf("%s: %v", text, file.Err)
			continue
		}
		var got, want any
		data, err := json.Marshal(file.Documents[0].plain())
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(data, &got); err != nil {
			t.Fatal(err)
		}
		if err := yaml.Unmarshal([]byte(text), &want); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", text, diff)
		}
	}
}

func TestClosest(t *testing.T) {
	choices := []string{"args", "command", "image", "name"}
	for word, want := range map[string]string{"arg": "args", "COMMANDS": "command", "imgae": "image", "user": "", "": ""} {
		if got := Closest(word, choices); got != want {
			t.Errorf("Closest(%q) = %q, want %q", word, got, want)
		}
	}
}

const noise = "- a: [1, 2, 3], b: c"

var counted = map[string]int{
	"- 1\n- - 2\n":                   3,
	"a: [1, [2, 3], {b: c}]\nd: e\n": 11,
	"a:\n- b: |\n   " + noise + "\n\n   " + noise + "\n  c: d\n": 7,
	"a: !!str &x >-\n " + noise + "\nb: c":                       4,
	"a:\n  |\n  " + noise + "\n":                                 2,
	"a: \"x\\\"\n" + noise + "\"\nb: c":                          4,
	"a: ['it''s, " + noise + "', b] # , ,\n":                     4,
	"a: [b, # , , ,\n c]\n# " + noise:                            4,
	"a: b, c,\n  - d, e\n---\nf: g":                              4,
	"[[[], []], [[1]]]":                                          6,
	"[ [ [ ] ], {a: {}} ]":                                       5,
	"--- |\n " + noise + "\n":                                    0,
	"%YAML 1.1\n---\n[1, 2]":                                     2,
	"a\n---\n[1, 2]":                                             2,
	"a: [1]#b: c":                                                3,
	"&a k: v\nb: [1, 2]":                                         6,
	`[a "b, &c "1, 2", d:e, "f":g]`:                              5,
}

func count(text []byte) int {
	c := &counter{text: text}
	c.count()
	return c.values
}

func TestValuesAreCountedWithoutParsing(t *testing.T) {
	for text, want := range counted {
		if got, err := count([]byte(text)), Parse([]byte(text)).Err; err != nil || got != want {
			t.Errorf("%q: counted %d, want %d; error %v", text, got, want, err)
		}
	}
}

// A count that is too high would refuse a file that is within the limit.
func FuzzCount(f *testing.F) {
	for text := range counted {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// The parser takes these for line ends or skips them, and the counter doesn't.
		if Parse(data).Err != nil || bytes.ContainsFunc(data, func(r rune) bool { return r > '~' || r == 0 }) {
			return
		}
		text, _ := toUTF8(data)
		values := 0
		for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
			var document yamlv3.Node
			if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return // It is JSON.
			}
			values += nodes(&document)
		}
		if got := count(text); got > values {
			t.Errorf("%q: counted %d of %d values", text, got, values)
		}
	})
}

func nodes(n *yamlv3.Node) int {
	below := len(n.Content)
	for _, child := range n.Content {
		below += nodes(child)
	}
	return below
}

func TestNestedMergesCountAtEveryLevel(t *testing.T) {
	source := &Node{Kind: Map}
	source.set(field{key: "a", value: &Node{}})
	c := converter{budget{values: MaxValues}}
	if err := c.merge(&Node{Kind: Map}, 1, source); err == nil || !err.Limit {
		t.Errorf("got %v, want the limit on values", err)
	}
}

func TestTooManyValuesAreFoundBeforeParsing(t *testing.T) {
	for _, item := range []string{"- 1\n", "a: 1\n", "[" + strings.Repeat("1,", MaxValues+1)} {
		text := strings.Repeat(item, 1+(6<<20)/len(item))
		if err := checkCount([]byte(text)); err == nil || !err.Limit {
			t.Errorf("%.10q...: got %v", item, err)
		}
	}
	if file := Parse([]byte("a: |\n" + strings.Repeat(" - 1,\n", MaxValues+1))); file.Err != nil {
		t.Errorf("one long value: %v", file.Err)
	}
}

func TestWrittenTextReadsBack(t *testing.T) {
	pieces := []string{"a", "y", "null", "~", "<<", "=", "1", "0", "e", ":", "-", "--", ".", "_", " ", "\n", "\r", "\t", "#", "'", "\"", "{", "}", "é", "\u0085", "\u2028", "\ufeff", "\x7f"}
	for _, a := range pieces {
		for _, b := range pieces {
			for _, c := range []string{"", "a", " ", "\n", "\n\n", " \n", "\n a", "\n---\n"} {
				want := map[string]any{a + b + c: []any{a + b + c}, "z": a + c}
				text, err := WriteYAML(want)
				if err != nil {
					t.Fatal(err)
				}
				var kubectl any
				file := Parse(text)
				if err := yaml.Unmarshal(text, &kubectl); err != nil || file.Err != nil || !cmp.Equal(kubectl, any(want)) || !cmp.Equal(file.Documents[0].plain(), any(want)) {
					t.Fatalf("%q was written as:\n%s", want, text)
				}
			}
		}
	}
}
