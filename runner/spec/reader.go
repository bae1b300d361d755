package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/tfrun/tfrun/runner/internal/document"
)

type place = document.Place

// maxProblems keeps a file that is wrong throughout from filling the terminal.
const maxProblems = 1000

var placeholder = regexp.MustCompile(`\{\{.*\}\}|\$\{\w+.*\}|^\$\w+$|<[^<>]+>`)

// reader gathers the problems and notes of one file.
type reader struct {
	file     string
	problems []*Problem
	notes    []Note
	// missing keep a job from running, but not from being planned.
	missing []*Problem
	// nodeList is that of the Options.
	nodeList bool
	// omitted counts the problems past maxProblems.
	omitted int
}

// refuse reports a problem, unless it follows from a value that could not be read.
func (r *reader) refuse(at *place, format string, args ...any) {
	if !at.Broken() {
		r.problem(at.Line, at.Path(), explain(at, format, args...))
	}
}

// lack reports something that the job needs from its user before it can run.
func (r *reader) lack(at *place, format string, args ...any) {
	message := explain(at, format, args...)
	r.missing = append(r.missing, r.newProblem(at.Line, at.Path(), message))
	r.inform(at, Missing, "%s", message)
}

// explain words a message, and adds what is known of where the value came from.
func explain(at *place, format string, args ...any) string {
	message := fmt.Sprintf(format, args...) + originOf(at)
	if found := placeholder.FindString(at.Text()); found != "" {
		message += fmt.Sprintf(" (%s looks like an unrendered placeholder)", quote(found))
	}
	return message
}

func originOf(at *place) string {
	if origin := at.Origin(); origin != "" {
		return " (set by " + origin + ")"
	}
	return ""
}

// reject is refuse for a value that no later check should look at.
func (r *reader) reject(at *place, format string, args ...any) {
	r.refuse(at, format, args...)
	at.Break()
}

// require reports a value that is absent or empty.
func (r *reader) require(at *place, fix string, args ...any) {
	if written, meant := at.Misspelling(); written != nil {
		fix, args = "line %d has %s: did you mean %q?", []any{written.Line, quote(written.Name()), meant}
	}
	r.reject(at, "is required; "+fix, args...)
}

func (r *reader) refuseLine(line int, format string, args ...any) {
	r.problem(line, "", fmt.Sprintf(format, args...))
}

func (r *reader) refuseFlag(flag, format string, args ...any) {
	r.problem(0, flag, fmt.Sprintf(format, args...))
}

func (r *reader) problem(line int, field, message string) {
	if len(r.problems) >= maxProblems {
		r.omitted++
		return
	}
	r.problems = append(r.problems, r.newProblem(line, field, message))
}

func (r *reader) newProblem(line int, field, message string) *Problem {
	return &Problem{File: printable(r.file), Line: line, Field: printable(field), Message: printable(message)}
}

func (r *reader) warn(at *place, treatment, format string, args ...any) {
	r.note(Note{Line: at.Line, Field: at.Path(), Treatment: treatment, Message: fmt.Sprintf(format, args...), Warning: true})
}

func (r *reader) inform(at *place, treatment, format string, args ...any) {
	r.note(Note{Line: at.Line, Field: at.Path(), Treatment: treatment, Message: fmt.Sprintf(format, args...)})
}

func (r *reader) note(n Note) {
	n.File, n.Field, n.Message = printable(r.file), printable(n.Field), printable(n.Message)
	r.notes = append(r.notes, n)
}

// Invalid, Unknown and Duplicate make a reader a document.Reporter.
func (r *reader) Invalid(at *place, message string) { r.refuse(at, "%s", message) }

func (r *reader) Unknown(at *place, closest string) {
	r.warn(at, Unknown, "no such field, so it has no effect; %s", suggest(closest, "remove it, or check its indentation"))
}

func (r *reader) Duplicate(at *place, earlierLine int) {
	r.warn(at, Changed, "%s", duplicateMessage(earlierLine))
}

func duplicateMessage(earlierLine int) string {
	return fmt.Sprintf("is also set on line %d, and the last one wins; remove one", earlierLine)
}

// collect puts the notes and problems of all files in order.
func collect(readers []*reader, strict bool) ([]Note, error) {
	var (
		notes    []Note
		problems []error
	)
	for _, r := range readers {
		slices.SortStableFunc(r.notes, func(a, b Note) int { return cmp.Compare(a.Line, b.Line) })
		notes = append(notes, r.notes...)
		for _, n := range r.notes {
			if strict && n.Warning {
				r.problem(n.Line, n.Field, n.Message+" (an error under --strict)")
			}
		}
		slices.SortStableFunc(r.problems, func(a, b *Problem) int { return cmp.Compare(a.Line, b.Line) })
		if r.omitted > 0 {
			message := fmt.Sprintf("has %d more problems, past the limit of %d that are listed", r.omitted, maxProblems)
			r.problems = append(r.problems, r.newProblem(0, "", message))
		}
		for _, problem := range r.problems {
			problems = append(problems, problem)
		}
	}
	return notes, joinProblems(problems)
}

// joinProblems gives an error that prints one problem a line, or nil.
func joinProblems(problems []error) error {
	return (&multierror.Error{Errors: problems, ErrorFormat: func(problems []error) string {
		lines := make([]string, len(problems))
		for i, problem := range problems {
			lines[i] = problem.Error()
		}
		return strings.Join(lines, "\n")
	}}).ErrorOrNil()
}

// oneOf checks a value that is either empty or one of a few words.
func oneOf[T ~string](r *reader, at *place, value T, choices ...T) {
	if value == "" || slices.Contains(choices, value) {
		return
	}
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	r.reject(at, "%s is not a known value; %s", quote(value), suggest(document.Closest(string(value), words), "use "+either(words)))
}

func notNegative[T int32 | int64](r *reader, at *place, value *T) {
	if value != nil && *value < 0 {
		r.reject(at, "%d is negative; use 0 or more", *value)
	}
}
