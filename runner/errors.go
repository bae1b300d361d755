package runner

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/tfrun/tfrun/runner/internal/document"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
)

// The exit codes that callers need by name.
const (
	ExitBadInput  = exitcode.BadInput
	ExitFault     = exitcode.Fault
	ExitTimeout   = exitcode.Timeout
	ExitCancelled = exitcode.Cancelled
)

// ExitCode is the code that a command ends with because of an error.
func ExitCode(err error) int { return exitcode.Of(err) }

// Errorf makes an error for which ExitCode gives that code.
func Errorf(code int, format string, args ...any) error {
	return exitcode.Errorf(code, format, args...)
}

func badInput(format string, args ...any) error { return Errorf(ExitBadInput, format, args...) }

// Refusal is an error in the form in which it is reported.
type Refusal struct {
	Error struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// Refuse gives a file's problems a line each.
func Refuse(err error) Refusal {
	var r Refusal
	r.Error.Code, r.Error.Message = ExitCode(err), err.Error()
	many, ok := errors.AsType[*multierror.Error](err)
	if !ok || r.Error.Code != ExitBadInput {
		return r
	}
	var lines []string
	if many.Len() > 1 {
		lines = append(lines, fmt.Sprintf("%d problems:", many.Len()))
	}
	for _, problem := range many.Errors {
		lines = append(lines, problem.Error())
	}
	r.Error.Message = strings.Join(lines, "\n  ")
	return r
}

// Suggest ends a sentence about an unknown word: with "; did you mean ...?" if a choice is near it, or else a full stop.
func Suggest(word string, choices []string) string {
	if choice := document.Closest(word, choices); choice != "" {
		return "; did you mean " + choice + "?"
	}
	return "."
}
