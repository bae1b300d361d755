package document

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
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
