package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/internal/lifecycle"
	"github.com/tfrun/tfrun/runner/replay/internal/mask"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
	"github.com/tfrun/tfrun/store"
)

// The sources of a local run's report are the commands that show them.
const (
	fromStatus = "tfrun status"
	fromEvents = "tfrun events"
)

// ExplainRun tells the story of a local run, finished or not.
func ExplainRun(ctx context.Context, runs *runner.Runner, id string) (*Report, error) {
	object, err := runs.Get(id)
	if err != nil {
		return nil, err
	}
	r := outline(object)
	err = runs.Follow(ctx, id, runner.Watch{Event: func(e store.Event) {
		entry := Entry{Time: e.Time, What: e.Reason + ": " + e.Message, Source: fromEvents, Warning: e.Warning}
		if e.Index != nil {
			entry.Replica = fmt.Sprintf("%s-%d", e.Role, *e.Index)
		}
		if e.Container != "" {
			entry.What += ", in container " + e.Container
		}
		r.Timeline = append(r.Timeline, entry)
	}})
	if err != nil {
		return nil, err
	}
	for _, lane := range r.Replicas {
		// A replica may have restarted for days. The first and the last attempts are what tells.
		const eachEnd = 5
		for i, a := range lane.Attempts {
			if i >= eachEnd && i < len(lane.Attempts)-eachEnd && !r.FailedFirst(lane, a) {
				continue
			}
			var text strings.Builder
			filter := runner.Filter{Replica: lane.Name, Container: a.Container, Attempt: a.Number}
			if err := runs.Tail(ctx, id, filter, func(o runner.Output) { text.Write(o.Text) }); err != nil {
				r.Missing = append(r.Missing, fmt.Sprintf("logs of %s (%s): %v", lane.Name, a.Label(), err))
				continue
			}
			a.Log = report.NewLog("tfrun logs "+id+" "+lane.Name, 0, text.String())
		}
	}
	if first := r.FirstFailure; first != nil {
		for _, lane := range r.Replicas {
			for _, a := range lane.Attempts {
				if r.FailedFirst(lane, a) && a.Log != nil {
					first.Notes = slices.DeleteFunc([]string{runs.Hint(id, a.Log.Lines)}, func(hint string) bool { return hint == "" })
				}
			}
		}
	}
	r.AddConsequences()
	r.Finish(credentialsOf(object).All())
	return r, nil
}

// outline is as much of a report as a run's status gives.
func outline(o *runner.Object) *Report {
	s := o.Status
	r := &Report{Job: o.Metadata.Namespace + "/" + o.Metadata.Name, Kind: o.Kind, Origin: "run " + o.Metadata.UID, Verdict: report.None}
	if s.ExitCode != nil {
		r.Verdict, r.Reason, r.Message, r.VerdictSource = string(s.Phase), s.Reason, s.Message, fromStatus
		r.Ended, r.Deadline = s.CompletionTime, s.Reason == lifecycle.ReasonDeadline
	} else if r.Notes = []string{"The run is " + string(s.Phase) + "."}; s.Queue != nil {
		r.Notes = append(r.Notes, "It waits for capacity: "+s.Queue.Message)
	}
	if f := s.FirstFailure; f != nil {
		r.FirstFailure = &Failure{
			Replica: f.Replica, Container: f.Container, Attempt: f.Attempt, ExitCode: &f.ExitCode,
			Reason: f.Reason, Message: f.Message, Time: f.At, What: "failed (" + f.Reason + ")", Source: fromStatus,
		}
	}
	for _, replica := range s.Replicas {
		lane := &report.Lane{Name: replica.Name, Node: replica.Node}
		for i, a := range slices.Concat(replica.OtherAttempts, replica.Attempts) {
			attempt := &report.Attempt{
				Container: a.Container, Main: i >= len(replica.OtherAttempts), Number: a.Number, State: stateOf(a),
				StartedAt: a.StartedAt, FinishedAt: a.FinishedAt, ExitCode: a.ExitCode, Reason: a.Reason, Source: fromStatus,
			}
			if attempt.State == report.StateRunning && s.ExitCode != nil && !s.Holding {
				attempt.State = report.StateUnknown
			}
			if lane.Attempts, lane.Node = append(lane.Attempts, attempt), cmp.Or(lane.Node, a.Node); r.FailedFirst(lane, attempt) {
				r.FirstFailure.What = attempt.Ending()
			}
		}
		r.Replicas = append(r.Replicas, lane)
	}
	return r
}

func stateOf(a runner.Attempt) report.State {
	switch {
	case a.ExitCode == nil:
		return report.StateRunning
	case a.Reason == lifecycle.ReasonStopped:
		return report.StateStopped
	case *a.ExitCode == 0 && (a.Reason == lifecycle.ReasonCompleted || a.Reason == lifecycle.ReasonOOMKilled):
		return report.StateSucceeded
	}
	return report.StateFailed
}

func credentialsOf(o *runner.Object) *mask.Masker {
	var masker mask.Masker
	var fields map[string]json.RawMessage
	text, _ := json.Marshal(o.Spec) // it was read from JSON
	_ = json.Unmarshal(text, &fields)
	for _, field := range fields {
		var roles map[string]struct{ Template corev1.PodTemplateSpec }
		_ = json.Unmarshal(field, &roles) // only one field has the roles
		for _, role := range roles {
			masker.AddPod(&role.Template.Spec)
		}
	}
	return &masker
}
