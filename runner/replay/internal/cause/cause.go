// Package cause works out from a dump what happened to a job, and what failed first.
package cause

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

// inquiry is the work on one job.
type inquiry struct {
	*dump.Case
	report   *report.Report
	replicas []*replica
	byName   map[string]*replica
	findings []*finding
	// nodes are those that are not ready, by name.
	nodes map[string]dump.Condition
}

// Explain gives a report that is yet to be finished.
func Explain(c *dump.Case) *report.Report {
	q := &inquiry{
		Case: c, byName: map[string]*replica{}, nodes: map[string]dump.Condition{},
		report: &report.Report{Job: c.FullName(), Kind: c.JobKind(), Origin: filepath.Base(c.Dump.Name)},
	}
	for _, node := range c.Dump.Statuses {
		if ready := condition(node.Conditions, "Ready"); node.Kind == "Node" && ready != nil && ready.Status != "True" {
			q.nodes[node.Name] = *ready
		}
	}
	q.findVerdict()
	q.gatherReplicas()
	for _, r := range q.replicas {
		r.findAttempts()
	}
	q.attachLogs()
	for _, r := range q.replicas {
		q.judge(r)
		q.report.Replicas = append(q.report.Replicas, &r.Lane)
	}
	q.findStuckGang()
	q.chooseFirst()
	q.report.AddConsequences()
	q.tellTimeline()
	q.noteStall()
	q.listMissing()
	return q.report
}

// Troubled is a quick look at whether a job failed, and if not, whether it has no verdict and shows a warning.
func Troubled(c *dump.Case) (verdict string, troubled bool) {
	q := &inquiry{Case: c, report: &report.Report{}}
	q.findVerdict()
	warns := func(e *dump.Event) bool { return e.Warning }
	return q.report.Verdict, q.report.Verdict == report.None && (slices.ContainsFunc(c.Events, warns) || slices.ContainsFunc(c.PodEvents, warns) ||
		slices.ContainsFunc(c.Pods, func(p *dump.Pod) bool { return p.Object.Status.Phase == "Pending" }))
}

func condition(conditions []dump.Condition, kind string) *dump.Condition {
	if i := slices.IndexFunc(conditions, func(c dump.Condition) bool { return c.Type == kind }); i >= 0 {
		return &conditions[i]
	}
	return nil
}

func (q *inquiry) findVerdict() {
	r := q.report
	r.Verdict = report.None
	set := func(verdict, reason, message string, at time.Time, source dump.Source) {
		r.Verdict, r.Reason, r.Message, r.Ended, r.VerdictSource = verdict, reason, message, at, source.String()
		r.Deadline = verdict == report.Failed && strings.Contains(message, "specified deadline")
	}
	if q.Job != nil && len(q.Job.Conditions) > 0 {
		for _, c := range q.Job.Conditions {
			if c.Status == "True" && (c.Type == report.Failed || c.Type == report.Succeeded) {
				set(c.Type, c.Reason, c.Message, c.Time, c.Source)
			}
		}
		return
	}
	for _, e := range q.Events {
		if verdict := strings.TrimPrefix(e.Reason, e.About.Kind); verdict == report.Failed || verdict == report.Succeeded {
			set(verdict, e.Reason, e.Message, e.First, e.Source)
			return
		}
	}
	q.inferVerdict(func(verdict string, pod *dump.Pod, why string) {
		set(verdict, "", fmt.Sprintf("The job's status is not in the dump, but the pod %s %s.", pod.Name, why), time.Time{}, pod.StatusSource)
		r.VerdictInferred = true
	})
}

// inferVerdict applies the operator's default rules to the pods.
func (q *inquiry) inferVerdict(set func(verdict string, pod *dump.Pod, why string)) {
	led := slices.ContainsFunc(q.Pods, leads)
	for _, pod := range q.Pods {
		if pod.Object.Status.Phase == "Succeeded" && (leads(pod) || !led && pod.Role == "worker" && pod.Index == 0 && q.JobKind() == "TFJob") {
			set(report.Succeeded, pod, "succeeded")
		}
	}
	if len(q.Pods) > 0 && !slices.ContainsFunc(q.Pods, func(p *dump.Pod) bool { return p.Object.Status.Phase != "Succeeded" }) {
		set(report.Succeeded, q.Pods[0], "succeeded, like all the others")
	}
	for _, pod := range q.Pods {
		if phase := pod.Object.Status.Phase; phase == "Failed" {
			set(report.Failed, pod, "failed")
		} else if phase == "Running" && pod.Object.DeletionTimestamp != nil && q.report.Verdict == report.None {
			set(report.Failed, pod, "was being deleted")
		}
	}
}

func leads(pod *dump.Pod) bool {
	return pod.Role == "chief" || pod.Role == "master" || pod.Role == "launcher"
}

// afterVerdict reports whether something happened too late to bear on the outcome.
func (q *inquiry) afterVerdict(at time.Time) bool {
	return !q.report.Ended.IsZero() && at.After(q.report.Ended)
}

func (q *inquiry) note(format string, args ...any) {
	q.report.Notes = append(q.report.Notes, fmt.Sprintf(format, args...))
}

// noteStall explains a job that ended, or never will, with no replica at fault.
func (q *inquiry) noteStall() {
	r := q.report
	if r.Verdict == report.Failed && !r.Deadline && r.FirstFailure == nil {
		q.note("The job failed, but nothing in the dump says which replica did, or why.")
	}
	if q.Job != nil && q.Job.Deadline > 0 && !q.Job.Started.IsZero() {
		due := q.Job.Started.Add(q.Job.Deadline).Format(time.DateTime)
		if r.Deadline {
			q.note("The job ran into its deadline: activeDeadlineSeconds gave it %s, until %s UTC (%s).", q.Job.Deadline, due, q.Job.Source)
		} else if r.Verdict == report.None {
			q.note("Its deadline (activeDeadlineSeconds, %s) is %s UTC. The operator notices a deadline only when a pod changes, so a quiet job runs on past it (%s).", q.Job.Deadline, due, q.Job.Source)
		}
	}
	if r.Verdict != report.None {
		return
	}
	if q.Job != nil {
		if c := condition(q.Job.Conditions, "Suspended"); c != nil && c.Status == "True" {
			q.note("The job is suspended, by its owner or by a queue such as Kueue, so it has no pods (%s).", c.Source)
		}
	}
	var held []string
	for _, replica := range q.replicas {
		if sidecar := replica.lingeringSidecar(); sidecar != nil {
			held = append(held, fmt.Sprintf("%s of %s (%s)", sidecar.Container, replica.Name, sidecar.Source))
		}
	}
	if len(held) > 0 {
		q.note("The main container has exited, but a sidecar still runs, so the pod and the job never end: %s. Make it an init container with restartPolicy: Always.", report.List(held))
	}
}

func (q *inquiry) listMissing() {
	r := q.report
	if q.Job == nil {
		r.Missing = append(r.Missing, "the job object, so the job is rebuilt from its pods and events")
	} else if len(q.Job.Conditions) == 0 {
		r.Missing = append(r.Missing, "the job's status")
	}
	if len(q.Events)+len(q.PodEvents) == 0 {
		r.Missing = append(r.Missing, "events, which a cluster keeps for about an hour")
	}
	var pods, logs, earlier []string
	for _, replica := range q.replicas {
		if l := replica.current(); l == nil || l.pod == nil {
			pods = append(pods, replica.Name)
		}
		var logged bool
		var lost []string
		for _, a := range replica.Attempts {
			logged = logged || a.Log != nil
			if a.Log == nil && (a.State == report.StateFailed || r.FailedFirst(&replica.Lane, a)) {
				lost = append(lost, a.Label())
			}
		}
		if !logged && len(replica.Attempts) > 0 {
			logs = append(logs, replica.Name)
		} else if len(lost) > 0 {
			earlier = append(earlier, fmt.Sprintf("%s (%s)", replica.Name, report.List(lost)))
		}
	}
	for _, group := range []struct {
		what  string
		names []string
	}{{"pod of ", pods}, {"logs of ", logs}, {"logs of ", earlier}} {
		const oneByOne = 8
		if len(group.names) > oneByOne {
			group.names = []string{report.List(group.names)}
		}
		for _, name := range group.names {
			r.Missing = append(r.Missing, group.what+name)
		}
	}
	r.Missing = append(r.Missing, q.Dump.Problems...)
}

// earliest passes over the times that aren't known.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && t.Before(cmp.Or(first, t.Add(1))) {
			first = t
		}
	}
	return first
}
