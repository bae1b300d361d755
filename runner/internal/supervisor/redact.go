package supervisor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/lifecycle"
)

// shortestSecret keeps a value such as "1" from blanking out half of every message.
const shortestSecret = 4

// redactor hides Secrets' values. An engine's error or a program's last words
// may quote one, and they must not reach the store.
func (s Secrets) redactor() *strings.Replacer {
	var values []string
	for _, secret := range s.Objects.Secrets {
		for _, value := range secret {
			// A message may hold only some lines of a value.
			for line := range strings.Lines(string(value)) {
				if line = strings.TrimSpace(line); len(line) >= shortestSecret {
					values = append(values, line)
				}
			}
		}
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, "***")
	}
	return strings.NewReplacer(pairs...)
}

// redact cleans every text that comes from outside tfrun.
func (s *supervisor) redact(seen *lifecycle.Observed) {
	hide := s.redactor.Replace
	if seen.Breakdown != nil {
		seen.Breakdown = &lifecycle.Breakdown{Reason: seen.Breakdown.Reason, Message: hide(seen.Breakdown.Message)}
	}
	for name, health := range seen.Health {
		health.Message = s.brief(health.Message)
		seen.Health[name] = health
	}
	for _, snapshot := range seen.Snapshots {
		for i := range snapshot.Containers {
			c := &snapshot.Containers[i]
			c.Message, c.StartError = hide(c.Message), hide(c.StartError)
		}
	}
}

// brief is for a text that may quote a command's output. It is cut only once no Secret is left to cut in two.
func (s *supervisor) brief(text string) string {
	const longest = 600
	if text = s.redactor.Replace(text); len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return text
}
