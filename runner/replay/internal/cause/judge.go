package cause

import (
	"cmp"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

// finding is a failure that may be the first.
type finding struct {
	report.Failure
	replica *replica
	// attempt is nil if nothing ran.
	attempt *attempt
	words   report.LastWords
	// fault is the action of --fault that stands in for an outside cause.
	fault string
	// lostNode says that it was noticed only after a timeout.
	lostNode bool
	// doubtful findings count only if there is no other.
	doubtful bool
	// stamp orders findings that are tied.
	stamp string
}

func (q *inquiry) add(r *replica, a *attempt, f *finding) {
	f.Replica, f.replica, f.attempt = r.Name, r, a
	if a != nil {
		f.Container, f.Attempt, f.ExitCode = a.Container, a.Number, a.ExitCode
	}
	q.findings = append(q.findings, f)
}

// judge finds every failure of a replica.
func (q *inquiry) judge(r *replica) {
	for _, l := range r.lives {
		taken := q.judgeRemoval(r, l)
		for i, a := range l.attempts {
			if !taken[a] {
				q.judgeAttempt(r, l, a, l.attempts[i+1:])
			}
		}
	}
	if l := r.current(); l != nil && l.last(r.main) == nil {
		if f := r.stuck(l); f != nil {
			f.Class, f.What = report.NeverStarted, "never started: "+f.What
			q.add(r, nil, f)
		}
	}
}

func (q *inquiry) judgeAttempt(r *replica, l *life, a *attempt, later []*attempt) {
	f := &finding{}
	switch kill := l.killOf(a); {
	case a.sidecar:
		// The kubelet restarts it whatever its code, and stops it after the main container.
		if a.State == report.StateFailed && a.back == 0 && l.last(r.main) != nil && l.last(r.main).State != report.StateRunning {
			a.State = report.StateStopped
		}
		if a.State != report.StateFailed || l.last(r.main) != nil {
			return
		}
	case kill != nil:
		a.State, a.Reason = report.StateFailed, "Unhealthy"
		f.Message, f.Source, f.Inferred = kill.Message, kill.Source.String()+", ", kill.Reason == "Unhealthy"
		if probe := l.failedProbe(a); probe != nil {
			f.Message = probe.Message
		}
		f.What = "was killed because a probe failed, and "
		if strings.Contains(kill.Message, "PostStartHook") {
			a.Reason, f.What = "FailedPostStartHook", "was killed because its postStart hook failed, and "
		}
		f.Time = earliest(a.FinishedAt, within(kill, a))
	case a.State == report.StateUnknown:
		if !r.inferEnd(l, a, later) {
			return
		}
		f.Notes = []string{"Its exit is not recorded. It must have failed, since it was started again."}
	case a.State != report.StateFailed:
		return
	}
	f.Reason, f.Message, f.Source = a.Reason, cmp.Or(f.Message, a.message), f.Source+a.Source
	f.Time, f.What, f.Inferred = cmp.Or(f.Time, a.FinishedAt, a.StartedAt, l.begin), f.What+a.Ending(), f.Inferred || a.inferred
	if f.words = a.LastWords(); a.Container == "init-pytorch" {
		f.words.LostPeer = true // all that it does is wait for the master
	}
	if a.lagging && a.ExitCode != nil {
		f.Notes = append(f.Notes, "The pod's status no longer has this exit. It comes from the operator's event, which may be a second or two late.")
	}
	if a.Number > 1 && !r.exited[attemptID{a.Container, a.Number - 1}] {
		f.Notes = append(f.Notes, "How its earlier attempts ended is not in the dump.")
	}
	q.add(r, a, f)
}

// inferEnd works out an end that is not recorded, and reports whether that is a finding.
func (r *replica) inferEnd(l *life, a *attempt, later []*attempt) bool {
	var next *attempt
	recorded := false
	for _, b := range later {
		if b.Container == a.Container {
			next, recorded = cmp.Or(next, b), recorded || b.State == report.StateFailed
		}
	}
	switch {
	case next != nil && (r.restart != "Always" || a.init):
		a.FinishedAt = next.StartedAt
	case next == nil && a.init && a != r.decisive(l):
		a.State, a.Reason, a.inferred = report.StateSucceeded, "Completed", true
		return false
	case next == nil && !l.end.IsZero() && a == r.decisive(l):
		a.FinishedAt = l.end
	default:
		return false
	}
	a.State, a.Reason, a.lagging, a.inferred = report.StateFailed, "Error", true, true
	// A later failure of the same container says more.
	return !recorded
}

// within gives the occurrence of an event that falls in an attempt's life, or zero.
func within(e *dump.Event, a *attempt) time.Time {
	for _, t := range []time.Time{e.First, e.Last} {
		if !t.Before(a.StartedAt) && (a.FinishedAt.IsZero() || !t.After(a.FinishedAt)) {
			return t
		}
	}
	if e.Count > 2 && e.First.Before(a.StartedAt) && e.Last.After(a.FinishedAt) {
		return a.FinishedAt
	}
	return time.Time{}
}

// killOf finds the event by which the kubelet itself ended an attempt.
func (l *life) killOf(a *attempt) *dump.Event {
	if a.Reason == "OOMKilled" {
		return nil
	}
	kill := l.find(func(e *dump.Event) bool {
		at := within(e, a)
		// A kill in the second of a restart was the earlier attempt's.
		return e.Reason == "Killing" && cmp.Or(e.Container, a.Container) == a.Container && !at.IsZero() &&
			(strings.Contains(e.Message, "probe") && at.After(a.StartedAt) || strings.Contains(e.Message, "PostStartHook"))
	})
	const sigkill, sigterm = 137, 143
	if kill == nil && a.ExitCode != nil && (*a.ExitCode == sigkill || *a.ExitCode == sigterm) {
		const grace = time.Minute
		if probe := l.failedProbe(a); probe != nil && a.FinishedAt.Sub(probe.Last) < grace {
			return probe
		}
	}
	return kill
}

func (l *life) failedProbe(a *attempt) *dump.Event {
	return l.find(func(e *dump.Event) bool {
		return e.Reason == "Unhealthy" && cmp.Or(e.Container, a.Container) == a.Container && !strings.HasPrefix(e.Message, "Readiness") && !within(e, a).IsZero()
	})
}
