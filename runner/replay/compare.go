package replay

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
	"github.com/tfrun/tfrun/store"
)

// The results of a replay.
const (
	// Reproduced means that the job came to the same end by itself.
	Reproduced = "reproduced"
	// Simulated means that it came to the same end, with a fault injected.
	Simulated = "simulated"
	Different = "different"
)

// Comparison is a cluster's outcome beside the local one.
type Comparison struct {
	Result  string  `json:"result"`
	Cluster Outcome `json:"cluster"`
	Local   Outcome `json:"local"`
	// Faults are in the syntax of --fault.
	Faults []string `json:"faults"`
	Notes  []string `json:"notes"`
	// Run is empty if the job was refused here.
	Run string `json:"run,omitempty"`
}

// Outcome is how a job ended.
type Outcome struct {
	Verdict      string   `json:"verdict"`
	Message      string   `json:"message,omitempty"`
	FirstFailure *Failure `json:"firstFailure"`
	// Replicas says, by name, how each was last seen.
	Replicas map[string]string `json:"replicas"`
}

// ExitCode is what the command ends with.
func (c *Comparison) ExitCode() int {
	const differed = 5
	if c.Result == Different {
		return differed
	}
	return 0
}

func outcomeOf(r *Report) Outcome {
	outcome := Outcome{Verdict: r.Verdict, Message: r.Message, FirstFailure: r.FirstFailure, Replicas: map[string]string{}}
	for _, lane := range r.Replicas {
		outcome.Replicas[lane.Name] = "never started"
		if a := lane.Final(); a != nil {
			outcome.Replicas[lane.Name] = a.Ending()
		}
	}
	return outcome
}

func (r *Rerun) comparison(local *Report) *Comparison {
	local.Finish(r.hide)
	return &Comparison{
		Result: Different, Cluster: outcomeOf(r.incident.Report), Local: outcomeOf(local),
		Faults: append([]string{}, r.Request.Faults...), Notes: []string{},
	}
}

func (c *Comparison) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// Compare judges a run that has ended. One that was cancelled, or that tfrun
// could not see through, says nothing about the job, and gives an error.
func (r *Rerun) Compare(ctx context.Context, runs *runner.Runner, id string) (*Comparison, error) {
	object, err := runs.Get(id)
	if err != nil {
		return nil, err
	}
	status := object.Status
	cutShort := status.Phase == store.Cancelled && r.cutShort.Load()
	if status.ExitCode == nil {
		return nil, fmt.Errorf("run %s has not ended", id)
	} else if code := *status.ExitCode; code > exitcode.Failed && !cutShort {
		return nil, runner.Errorf(code, "there is nothing to compare: %s", r.hide(status.Message))
	}
	cluster := r.incident.Report
	local, err := ExplainRun(ctx, runs, id)
	if err != nil {
		return nil, err
	}
	if cutShort {
		local.Verdict, local.Message = report.None, fmt.Sprintf("It had not ended when the replay stopped it, after %.0fs.", status.Elapsed.Seconds())
	}
	c := r.comparison(local)
	c.Run = id
	if local.Verdict == cluster.Verdict && local.Deadline == cluster.Deadline && r.sameFailure(cluster.FirstFailure, local.FirstFailure) {
		c.Result = Reproduced
		if slices.ContainsFunc(local.Timeline, func(e Entry) bool { return strings.HasPrefix(e.What, "FaultInjected") }) {
			c.Result = Simulated
		}
	}
	r.explainResult(c, local)
	return c, nil
}

// sameFailure takes any of the failures that the dump leaves tied, and any exit code that it lacks.
func (r *Rerun) sameFailure(cluster, local *Failure) bool {
	if cluster == nil || local == nil {
		return cluster == local
	}
	injected := func(action string) bool {
		return slices.ContainsFunc(r.injected, func(fault string) bool { return strings.HasPrefix(fault, action+":"+local.Replica+",") })
	}
	return slices.ContainsFunc(append([]*Failure{cluster}, cluster.TiedWith...), func(f *Failure) bool {
		switch {
		case f.Replica != local.Replica || f.Class == report.NeverStarted:
			return false
		case f.Class == report.Outside:
			return injected("evict") && local.Reason == lifecycle.ReasonEvicted || injected("kill") && killed(local)
		case f.Container != local.Container:
			return false
		case f.Reason == lifecycle.ReasonOOMKilled && killed(local):
			// An engine may miss the kernel's notice of an OOM kill.
			return len(r.Request.Faults) == 0 && r.limitsMemory(local)
		case f.ExitCode == nil:
			return f.Reason == local.Reason || f.Reason == "Error"
		}
		// A reason that was inferred from the code alone may hide an OOM kill.
		return *f.ExitCode == *local.ExitCode && (f.Reason == local.Reason || f.Inferred && f.Reason == "Error" && local.Reason == "OOMKilled")
	})
}

// killed reports whether a local failure was by SIGKILL, with no other reason known.
func killed(local *Failure) bool {
	const sigkill = 137
	return local.Reason == lifecycle.ReasonError && *local.ExitCode == sigkill
}

// limitsMemory reports whether the container that failed is sure to have had a memory limit here.
func (r *Rerun) limitsMemory(local *Failure) bool {
	role := r.job.Role(local.Replica[:strings.LastIndexByte(local.Replica, '-')])
	return role != nil && !r.Request.Fit && r.Request.Engine != node.Process &&
		slices.ContainsFunc(slices.Concat(role.Template.Spec.InitContainers, role.Template.Spec.Containers), func(c corev1.Container) bool {
			return c.Name == local.Container && !c.Resources.Limits.Memory().IsZero()
		})
}

func (r *Rerun) explainResult(c *Comparison, local *Report) {
	cluster := r.incident.Report
	first := cluster.FirstFailure
	switch {
	case c.Result == Simulated:
		c.note("A fault was injected, so this shows how the job takes it, and not why it happened on the cluster.")
	case c.Result == Reproduced && first != nil && first.Reason == lifecycle.ReasonOOMKilled && killed(local.FirstFailure):
		c.note("Inferred: the engine reported only a SIGKILL. tfrun sent none, and the memory limit was in force, so it is taken for the OOM kill.")
	case c.Result == Reproduced && cluster.Verdict == report.None:
		c.note("Neither job had ended. Only what happened up to then is compared.")
	case c.Result == Reproduced:
	case r.neverStarted() != nil:
		c.note("What kept %s from starting on the cluster (%s) is not in its way here.", first.Replica, first.Reason)
	case cluster.Verdict == report.None && local.Verdict != report.None:
		c.note("The cluster's job had no verdict when it was dumped. It may have come to this one later, or be stuck where tfrun is not: on a deadline, a sidecar or endless restarts.")
	case cluster.Verdict == report.Failed && first == nil && !cluster.Deadline:
		c.note("The dump doesn't say what failed, so no failure here can be shown to be the same.")
	case first != nil && first.Reason == lifecycle.ReasonOOMKilled && (r.Request.Fit || r.Request.Engine == node.Process):
		c.note("The memory limit that the job ran into may not hold here: --fit may drop it, and the process engine has none.")
	}
	if c.Result != Different && first != nil && first.Class == report.Own && first.ExitCode == nil {
		c.note("The dump has no exit code for the first failure, so that is not compared.")
	}
}

var quotedName = regexp.MustCompile(`(?i)(?:configmap|secret) (?:"([^"]+)"|[^/\s]+/(\S+))`)

// Refused judges a job that could not be submitted. If the same obstacle kept
// it from starting on the cluster, that is a reproduction. Otherwise it gives the error back.
func (r *Rerun) Refused(err error) (*Comparison, error) {
	code, message := runner.ExitCode(err), r.hide(runner.Refuse(err).Error.Message)
	stuck := r.neverStarted()
	if stuck == nil || !r.sameObstacle(stuck, code, message) {
		return nil, runner.Errorf(code, "%s", message)
	}
	c := r.comparison(&Report{Verdict: report.None, Message: "tfrun refused the job.", FirstFailure: &Failure{
		Replica: stuck.Replica, Container: stuck.Container, Reason: stuck.Reason, What: stuck.What, Message: message, Source: "tfrun up",
	}})
	c.Result = Reproduced
	c.note("Where a cluster waits for ever, tfrun refuses the job before anything starts: %s", message)
	c.note("The same thing is lacking here, which doesn't show that it is lacking for the same reason.")
	return c, nil
}

func (r *Rerun) sameObstacle(stuck *Failure, code int, message string) bool {
	switch stuck.Reason {
	case "Unschedulable":
		return code == exitcode.NeverFits
	case "CreateContainerConfigError", "FailedMount":
		name := quotedName.FindStringSubmatch(stuck.Message)
		return code == exitcode.BadInput && name != nil && strings.Contains(message, `"`+name[1]+name[2]+`"`)
	case "ErrImagePull", "ErrImageNeverPull", "InvalidImageName":
		for _, role := range r.job.Roles {
			for _, c := range slices.Concat(role.Template.Spec.InitContainers, role.Template.Spec.Containers) {
				if (strings.Contains(stuck.Message, c.Image) || c.Name == stuck.Container) && strings.Contains(message, c.Image) {
					return true
				}
			}
		}
	}
	return false
}
