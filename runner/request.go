package runner

import (
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/spec"
)

// Request is a job, and how to run it. Each field stands for the flag of its
// name, and the lists hold those flags' values as they were typed.
type Request struct {
	Files     []spec.File
	Overrides spec.Overrides
	Strict    bool
	Fit       bool
	Claims    []string
	Publish   []string

	// Engine is docker or process. Empty means Docker.
	Engine string
	// Pull is always, missing or never. Empty means each container's own policy.
	Pull string
	// Network is private or host. Empty means private wherever that can be had.
	Network string

	Replace     bool
	Keep        bool
	RestartGang bool
	Drain       time.Duration
}

// The values of --network.
const (
	networkPrivate = "private"
	networkHost    = "host"
)

func (r Request) check() error {
	switch {
	case !slices.Contains([]string{"", pullAlways, pullMissing, pullNever}, r.Pull):
		return badInput("--pull: %q is not a policy; use always, missing or never", r.Pull)
	case !slices.Contains([]string{"", networkPrivate, networkHost}, r.Network):
		return badInput("--network: %q is not a kind of network; use private or host", r.Network)
	}
	return nil
}

func badInput(format string, args ...any) error {
	return exitcode.Errorf(exitcode.BadInput, format, args...)
}
