// Package nodelist reads the file of --nodes, and turns it into the scheduler's nodes.
package nodelist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"
	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
	"github.com/tfrun/tfrun/scheduler"
)

const (
	// MaxBytes bounds the size of a list.
	MaxBytes    = 16 << 20
	maxProblems = 100
)

// Entry is one node as the list gives it.
type Entry struct {
	Name string
	// Host is "" for this machine, unix://PATH, or ssh://[user@]host[:port][/socket].
	Host string
	// Address is what peers dial, or "" if that is left to be discovered.
	Address string
	// Capacity has only what the list declares.
	Capacity scheduler.Resources
	Labels   map[string]string
	Taints   []corev1.Taint
	Line     int
}

// Parse reads a list in YAML or JSON, or one of SSH hosts, a line each. Its error
// is a *multierror.Error with all that is wrong, in file order. name is for messages.
func Parse(name string, data []byte) ([]Entry, error) {
	r := &reader{names: map[string]int{}, hosts: map[string]int{}}
	if len(data) > MaxBytes {
		r.refuseLine(0, "is over the limit of %d MiB; check that this is the node list", MaxBytes>>20)
	} else if lines := withoutComments(document.Lines(data)); isStructured(lines) {
		r.readDocument(data)
	} else {
		r.readHosts(lines)
	}
	if len(r.entries)+len(r.problems) == 0 {
		r.refuseLine(1, `lists no nodes; give one SSH host a line, or entries like "- name: a" under "nodes:"`)
	}
	if len(r.problems) > 0 {
		return nil, r.failure(name)
	}
	return r.entries, nil
}

var (
	comment = regexp.MustCompile(`(^|\s)#.*`)
	// structured matches the first line of YAML or JSON, and no host: "[::1]" is one.
	structured = regexp.MustCompile(`^(\{|\[\s*($|[]{"'])|---|%|-(\s|$))|:(\s|$)`)
	// nodesKey gives such a file away where a stray line comes first. "nodes:22" is a host.
	nodesKey = regexp.MustCompile(`^nodes:(\s|$)|"nodes"\s*:`)
)

func withoutComments(lines []string) []string {
	for i, line := range lines {
		lines[i] = strings.TrimSpace(comment.ReplaceAllString(line, ""))
	}
	return lines
}

func isStructured(lines []string) bool {
	return structured.MatchString(cmp.Or(lines...)) || slices.ContainsFunc(lines, nodesKey.MatchString)
}

type reader struct {
	entries []Entry
	// names and hosts have the line on which each came first.
	names, hosts map[string]int
	problems     []problem
}

type problem struct {
	line int
	text string
}

func (r *reader) readHosts(lines []string) {
	for i, line := range lines {
		if line == "" || len(r.problems) > maxProblems {
			continue
		}
		h, err := parseHost(line)
		if err == nil {
			err = claim(r.hosts, h.identity(), i+1, duplicateHost)
		}
		if err == nil {
			err = claim(r.names, h.nodeName(), i+1, `the node name %s is taken on line %d; write the list as "nodes:" entries, which have a name each`)
		}
		if err != nil {
			r.refuseLine(i+1, "%s", err)
			continue
		}
		r.entries = append(r.entries, Entry{Name: h.nodeName(), Host: h.String(), Line: i + 1})
	}
}

const duplicateHost = "the host %s is also on line %d; list each machine once"

// claim notes where a name or host first came. format is the error for a second time.
func claim(first map[string]int, key string, line int, format string) error {
	if earlier, taken := first[strings.ToLower(key)]; taken {
		return fmt.Errorf(format, document.Quote(key), earlier)
	}
	first[strings.ToLower(key)] = line
	return nil
}

func (r *reader) refuseLine(line int, format string, args ...any) {
	r.problems = append(r.problems, problem{line, fmt.Sprintf(format, args...)})
}

func (r *reader) failure(file string) error {
	slices.SortStableFunc(r.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	if len(r.problems) > maxProblems {
		r.problems = append(r.problems[:maxProblems], problem{text: fmt.Sprintf("has more problems than the limit of %d that are listed", maxProblems)})
	}
	var lines []string
	failure := &multierror.Error{ErrorFormat: func([]error) string { return strings.Join(lines, "\n") }}
	for _, p := range r.problems {
		at := escape(file)
		if p.line > 0 {
			at += ":" + strconv.Itoa(p.line)
		}
		lines = append(lines, at+": "+p.text)
		failure.Errors = append(failure.Errors, errors.New(lines[len(lines)-1]))
	}
	return failure
}

// escape is quoting without the quotes.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
