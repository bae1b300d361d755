// Package mask hides what looks like a credential.
package mask

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Hidden stands in for a value.
const Hidden = "***"

// shortest keeps a value such as "1" from blanking out half of every line.
const shortest = 4

var (
	secretName = regexp.MustCompile(`(?i)passw(or)?d|passphrase|secret|credential|token($|[^a-z])|(api|access|private|account|license)[_.-]?key|` +
		`(^|[_.-])(pass|pwd|auth|authorization|pat|dsn|creds|cookie)($|[_.-])|[_.-]key($|[_.-])|connection[_.-]?string`)
	// pointerName is of a variable that says where a credential is, or something else about it.
	pointerName = regexp.MustCompile(`(?i)[_.-](file|path|dir|name|type|mode|enabled|length|limit|count|size)$|^(old)?pwd$|^(pad|eos|bos|unk|mask|cls|sep)_token`)
	plainValue  = regexp.MustCompile(`(?i)^(true|false|yes|no|none|null|auto|\$\(\w+\))$`)

	// token matches what is a credential whatever its name.
	token = regexp.MustCompile(`\b((AKIA|ASIA)[0-9A-Z]{16}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|` +
		`xox[abprs]-[\w-]{10,}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)`)
	// In these, the second group is the credential.
	urlPassword = regexp.MustCompile(`(://[^/\s:@]*:)([^/\s]+)(@)`)
	bearer      = regexp.MustCompile(`(\bBearer )([\w.~+/=-]{8,})()`)
	assignment  = regexp.MustCompile(`([\w.-]+)(=["']?|["']: ?["'])([^\s"'&]+)`)
)

// Credential reports whether a variable looks like one.
func Credential(name, value string) bool {
	return value != "" && !plainValue.MatchString(value) && (secretName.MatchString(name) && !pointerName.MatchString(name) ||
		token.MatchString(value) || strings.Contains(value, "PRIVATE KEY-----"))
}

// Masker knows the values to hide. Its zero value is ready.
type Masker struct{ values map[string]bool }

// Add hides a value, a line at a time since a log may have only some of them.
func (m *Masker) Add(value string) {
	if m.values == nil {
		m.values = map[string]bool{}
	}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= shortest {
			m.values[line] = true
		}
	}
}

// AddVariable hides a variable's value, or a password within it, if it looks like a credential.
func (m *Masker) AddVariable(name, value string) {
	if Credential(name, value) {
		m.Add(value)
	}
	for _, match := range urlPassword.FindAllStringSubmatch(value, -1) {
		if !plainValue.MatchString(match[2]) {
			m.Add(match[2])
		}
	}
	for _, match := range assignment.FindAllStringSubmatch(value, -1) {
		if Credential(match[1], match[3]) && !strings.Contains(match[3], "$") {
			m.Add(match[3])
		}
	}
}

// AddPod hides the credentials in a pod's variables.
func (m *Masker) AddPod(pod *corev1.PodSpec) {
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, variable := range c.Env {
			m.AddVariable(variable.Name, variable.Value)
			m.AddVariable(variable.Name, strings.ReplaceAll(variable.Value, "$$", "$")) // as the program gets it
		}
	}
}

// Known gives a function that hides the values added so far.
func (m *Masker) Known() func(string) string {
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(m.values), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }) {
		pairs = append(pairs, value, Hidden)
	}
	return strings.NewReplacer(pairs...).Replace
}

// All gives a function that hides those, and any other text that looks like a
// credential: a program may print one that came from a Secret.
func (m *Masker) All() func(string) string {
	known := m.Known()
	return func(text string) string {
		text = token.ReplaceAllString(known(text), Hidden)
		for _, pattern := range []*regexp.Regexp{urlPassword, bearer} {
			text = pattern.ReplaceAllString(text, "${1}"+Hidden+"${3}")
		}
		return assignment.ReplaceAllStringFunc(text, func(pair string) string {
			if match := assignment.FindStringSubmatch(pair); Credential(match[1], match[3]) && len(match[3]) >= shortest {
				return match[1] + match[2] + Hidden
			}
			return pair
		})
	}
}
