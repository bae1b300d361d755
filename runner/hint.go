package runner

import (
	"fmt"
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
)

// exitSIGBUS is the exit code of a process that the signal killed, on Linux.
const exitSIGBUS = 135

// shmTrouble matches what a parent prints when it was its child that died, such as PyTorch's data loader.
var shmTrouble = regexp.MustCompile(`(?i)bus error|SIGBUS|insufficient shared memory|/dev/shm.*no space left|shared memory.*no space left`)

func mountsShm(c corev1.Container) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == "/dev/shm" })
}

// Hint says what a run's first failure most likely means and what to do, given
// the last lines that it printed. It is empty when there is nothing to add.
func (r *Runner) Hint(id string, lastLines []string) string {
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
	container := run.containerSpec(replica, failure.Container)

	switch limit := container.Resources.Limits.Memory(); {
	case failure.Reason == lifecycle.ReasonOOMKilled && !limit.IsZero():
		return fmt.Sprintf("It ran out of memory under its limit of %s. Raise resources.limits.memory, or use less.", limit)
	case failure.Reason == lifecycle.ReasonOOMKilled:
		return "The machine ran out of memory, and the kernel killed it."
	case run.setup.Local.Isolated && !pod.HostIPC && !mountsShm(container) && (failure.ExitCode == exitSIGBUS || slices.ContainsFunc(lastLines, shmTrouble.MatchString)):
		return "A SIGBUS or a shared memory error usually means that /dev/shm is full: it has 64 MiB, as on a cluster. Pass --shm-size 2Gi, and on the cluster mount an emptyDir with `medium: Memory` there."
	case failure.Reason == lifecycle.ReasonStartError:
		return "Its program never ran. Check command, args and workingDir."
	case failure.Reason == lifecycle.ReasonError && failure.ExitCode == engine.ExitKilled && failure.Message == "":
		return "That is the code of a SIGKILL that tfrun did not send. An engine can miss an OOM kill; `dmesg` would show one."
	}
	return ""
}
