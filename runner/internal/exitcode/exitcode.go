// Package exitcode has the codes that tfrun exits with, and errors that carry one.
package exitcode

import (
	"errors"
	"fmt"
)

// The codes are a contract with scripts.
const (
	Succeeded    = 0
	Failed       = 1
	BadInput     = 2
	NeverFits    = 3
	Fault        = 4 // of an engine, an image, a node, the store or tfrun
	QueueTimeout = 75
	Timeout      = 124
	Cancelled    = 130
)

type codedError struct {
	error
	code int
}

func (e codedError) Unwrap() error { return e.error }

// Errorf makes an error that carries a code.
func Errorf(code int, format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), code}
}

// Of gives an error's code. One that carries none is a Fault.
func Of(err error) int {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	return Fault
}
