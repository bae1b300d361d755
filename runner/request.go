package runner

import (
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner/internal/images"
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
	Faults    []string
	// PreferImages gives, for some of the job's images, another reference to use if that can be had.
	PreferImages map[string]string

	Where
	// Pull is always, missing or never. Empty means each container's own policy.
	Pull string
	// Network is private or host. Empty means private wherever that can be had.
	Network string

	// Priority is nil for the job's PriorityClass, or else 0.
	Priority     *int
	Preempt      bool
	UseBusyGPUs  bool
	QueueTimeout *time.Duration
	NodeTimeout  time.Duration

	// Detach says that the caller won't wait for the run. Otherwise the run is
	// attended until this process ends, and an Ephemeral one ends then too.
	Detach    bool
	Ephemeral bool
	// Artifacts gets job.yaml and status.json at once. The rest is the caller's
	// to write, if it attends the run to its end.
	Artifacts Artifacts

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
	case r.Ephemeral && r.Detach:
		return badInput("--ephemeral ends the run when the command ends, so it can't go with -d")
	case !slices.Contains([]string{"", images.Always, images.Missing, images.Never}, r.Pull):
		return badInput("--pull: %q is not a policy; use always, missing or never", r.Pull)
	case !slices.Contains([]string{"", networkPrivate, networkHost}, r.Network):
		return badInput("--network: %q is not a kind of network; use private or host", r.Network)
	}
	return nil
}
