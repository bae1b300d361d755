package cause

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

// routine events say nothing that the attempts don't.
var routine = []string{"Created", "Started", "SuccessfulCreatePod", "SuccessfulCreateService", "SuccessfulDeleteService", "ExitedWithCode"}

func (q *inquiry) tellTimeline() {
	tell := func(entry report.Entry) { q.report.Timeline = append(q.report.Timeline, entry) }
	if q.Job != nil && !q.Job.Created.IsZero() {
		tell(report.Entry{Time: q.Job.Created, What: "the job was created", Source: q.Job.Source.String()})
	}
	removed := map[*attempt]bool{}
	for _, f := range q.findings {
		removed[f.attempt] = removed[f.attempt] || f.Class == report.Outside
	}
	for _, r := range q.replicas {
		for _, l := range r.lives {
			if l.pod != nil {
				tell(report.Entry{Time: l.begin, Replica: r.Name, What: "its pod was created", Source: l.pod.Source.String()})
			}
			for _, e := range l.events {
				if !slices.Contains(routine, e.Reason) && !strings.Contains(e.Message, "already present on machine") {
					tell(eventEntry(r.Name, e))
				}
			}
			for _, a := range l.attempts {
				if a.startSource != "" {
					tell(report.Entry{Time: a.StartedAt, Replica: r.Name, What: "started " + a.Label(), Source: a.startSource})
				}
				if a.State != report.StateRunning && !a.FinishedAt.IsZero() && (!removed[a] || a.ExitCode != nil) {
					tell(report.Entry{Time: a.FinishedAt, Replica: r.Name, What: a.Ending(), Source: a.Source, Inferred: a.inferred, Warning: a.State == report.StateFailed})
				}
			}
		}
		for _, e := range r.deletions {
			tell(eventEntry(r.Name, e))
		}
	}
	for _, f := range q.findings {
		if f.Class != report.Own && (!f.doubtful || f.attempt == nil || f.attempt.State == report.StateFailed) {
			tell(report.Entry{Time: f.Time, Replica: f.Replica, What: f.What, Source: f.Source, Inferred: f.Inferred, Warning: true})
		}
	}
	for _, e := range q.Events {
		if !slices.Contains(routine, e.Reason) && podNamedBy(e) == "" && e.Reason != q.report.Reason {
			tell(eventEntry("", e))
		}
	}
	if r := q.report; r.Verdict != report.None && !r.Ended.IsZero() {
		tell(report.Entry{Time: r.Ended, What: r.Verdict + ": " + r.Message, Source: r.VerdictSource, Warning: r.Verdict == report.Failed})
	}
	// What has no time of its own is put at the last one known.
	var last time.Time
	for _, entry := range q.report.Timeline {
		if entry.Time.After(last) {
			last = entry.Time
		}
	}
	for i, entry := range q.report.Timeline {
		q.report.Timeline[i].Time, q.report.Timeline[i].Inferred = cmp.Or(entry.Time, last), entry.Inferred || entry.Time.IsZero()
	}
}

func eventEntry(replica string, e *dump.Event) report.Entry {
	what := e.Reason + ": " + strings.TrimSpace(e.Message)
	if e.Count > 1 {
		what = fmt.Sprintf("%s (%d times, until %s): %s", e.Reason, e.Count, e.Last.Format(time.TimeOnly), strings.TrimSpace(e.Message))
	}
	return report.Entry{Time: e.First, Replica: replica, What: what, Source: e.Source.String(), Warning: e.Warning}
}
