package runner

import (
	"fmt"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/lifecycle"
)

// signalBase is added to a signal's number to give the exit code of a process that it killed.
const signalBase = 128

// Hint says what a run's first failure most likely means and what to do, given
// the last lines that it printed. It is empty when there is nothing to add.
func (r *Runner) Hint(id string, _ []string) string {
	run, err := r.load(id)
	if err != nil || run.Run.FirstFailure == nil {
		return ""
	}
	failure := run.Run.FirstFailure
	replica, err := run.replica(failure.Replica)
	if err != nil {
		return ""
	}
	pod := run.setup.Job.Role(replica.Role).Template.Spec
	var container corev1.Container
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		if c.Name == failure.Container {
			container = c
		}
	}

	switch limit := container.Resources.Limits.Memory(); {
	case failure.Reason == lifecycle.ReasonOOMKilled && !limit.IsZero():
		return fmt.Sprintf("It ran out of memory under its limit of %s. Raise resources.limits.memory, or use less.", limit)
	case failure.Reason == lifecycle.ReasonOOMKilled:
		return "The machine ran out of memory, and the kernel killed it."
	case failure.Reason == lifecycle.ReasonStartError:
		return "Its program never ran. Check command, args and workingDir."
	case failure.Reason == lifecycle.ReasonError && failure.ExitCode == signalBase+int(syscall.SIGKILL):
		return "That is the code of SIGKILL, which tfrun did not send."
	}
	return ""
}
