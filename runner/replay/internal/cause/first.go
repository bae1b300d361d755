package cause

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

const (
	// slowDeath is how long a replica may take to exit after its peers have lost it.
	slowDeath = 30 * time.Second
	// slowNodeLoss is how long a cluster may take to give up on a node.
	slowNodeLoss = 6 * time.Minute
	// lateStart is the least delay that counts as one.
	lateStart = 5 * time.Second
)

func (q *inquiry) chooseFirst() {
	candidates := q.candidates()
	if len(candidates) == 0 {
		return
	}
	tied := tiedWith(candidates)
	var notes []string
	if culprits := blame(tied, candidates); len(culprits) > 0 {
		victim := tied[slices.IndexFunc(tied, func(f *finding) bool { return f.words.LostPeer && !slices.Contains(culprits, f) })]
		notes = append(notes, fmt.Sprintf("%s died no later, but of a lost connection, so it is taken for a consequence (%s).", victim.Replica, cmp.Or(victim.words.Source, victim.Source)))
		tied = tiedWith(culprits)
	}
	if first := firstByLogs(tied); first != nil {
		notes = append(notes, fmt.Sprintf("Others died in the same second, but the times in the logs put its last words first (%s).", first.words.Source))
		tied = []*finding{first}
	}
	// Of failures that can't be ordered, the one that is least likely to follow from another is named.
	slices.SortStableFunc(tied, func(a, b *finding) int { return b.independence() - a.independence() })

	first := tied[0]
	failure := first.Failure
	failure.Inferred, failure.Notes = failure.Inferred || len(notes) > 0, slices.Concat(failure.Notes, notes)
	var names []string
	for _, f := range tied[1:] {
		failure.TiedWith, names = append(failure.TiedWith, &f.Failure), append(names, f.Replica)
	}
	if len(names) > 0 && first.Class == report.NeverStarted {
		failure.Notes = append(failure.Notes, "It is tied with "+report.List(names)+", held up from the same second.")
	} else if len(names) > 0 {
		failure.Inferred = true
		failure.Notes = append(failure.Notes, "It is a tie with "+report.List(names)+": the dump's times are too coarse to say which failed first, and the logs don't order them.")
	}
	q.report.FirstFailure = &failure
	if first.attempt != nil {
		first.attempt.State = report.StateFailed
	}
	if first.words.LostPeer {
		q.findLateStart(first)
	}
	q.listInterventions(candidates)
}

// candidates are the findings that may bear on the verdict, in order of time.
func (q *inquiry) candidates() []*finding {
	slices.SortStableFunc(q.findings, func(a, b *finding) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.stamp, b.stamp)) })
	// A lost node is noticed late, maybe after the peers that it took down.
	list := pick(q.findings, func(f *finding) bool {
		return !f.doubtful && (!q.afterVerdict(f.Time) || f.lostNode && q.report.Verdict == report.Failed)
	})
	byReplicas := q.report.Verdict == report.Failed && !q.report.Deadline
	switch {
	case len(list) == 0:
		// A node's clock may be ahead of the operator's.
		return pick(q.findings, func(f *finding) bool { return byReplicas || f.Class == report.NeverStarted && !q.afterVerdict(f.Time) })
	case byReplicas && list[0].words.LostPeer:
		// What they lost may have taken until after the verdict to die.
		return pick(q.findings, func(f *finding) bool { return !f.doubtful && (!q.afterVerdict(f.Time) || f.Reason != reasonDeleted) })
	}
	return list
}

func pick(from []*finding, keep func(*finding) bool) []*finding {
	return slices.DeleteFunc(slices.Clone(from), func(f *finding) bool { return !keep(f) })
}

// tiedWith gives the earliest finding, and each other replica's that can't be shown to be later.
func tiedWith(findings []*finding) (tied []*finding) {
	seen := map[*replica]bool{}
	for _, f := range findings {
		at := f.Time
		if f.attempt != nil && f.attempt.lagging && f.Class == report.Own {
			at = at.Add(-operatorLag / 2)
		}
		if !at.After(findings[0].Time) && !seen[f.replica] {
			tied, seen[f.replica] = append(tied, f), true
		}
	}
	return tied
}

var replicaInText = regexp.MustCompile(`([a-z]+)(?:-|/replica:\d+/task:|/task:)(\d+)`)

// blame gives the findings that explain why some of the earliest lost their connections, if there are any.
func blame(tied, all []*finding) []*finding {
	named, victims := map[string]bool{}, 0
	for _, f := range tied {
		if !f.words.LostPeer {
			continue
		}
		victims++
		for _, match := range replicaInText.FindAllStringSubmatch(f.words.Text, -1) {
			if name := match[1] + "-" + match[2]; name != f.Replica {
				named[name] = true
			}
		}
	}
	if victims == 0 {
		return nil
	} else if victims < len(tied) {
		return pick(tied, func(f *finding) bool { return !f.words.LostPeer })
	}
	if culprits := pick(all, func(f *finding) bool {
		gap := f.Time.Sub(tied[0].Time)
		return !f.words.LostPeer && f.replica != tied[0].replica &&
			(gap <= slowDeath && (named[f.Replica] || f.independence() > 0) || f.lostNode && gap <= slowNodeLoss)
	}); len(culprits) > 0 {
		return culprits
	}
	if culprits := pick(tied, func(f *finding) bool { return named[f.Replica] }); len(culprits) < len(tied) {
		return culprits
	}
	return nil
}

// independence is how sure it is that a failure did not follow from another.
func (f *finding) independence() int {
	switch {
	case f.Class != report.Own, f.Reason != "Error":
		return 2
	case f.words.OwnError:
		return 1
	}
	return 0
}

// firstByLogs needs a time on everyone's last words, close enough to its death to be about that.
func firstByLogs(tied []*finding) *finding {
	if len(tied) < 2 || slices.ContainsFunc(tied, func(f *finding) bool { return f.Time.Sub(f.words.Time).Abs() > slowDeath }) {
		return nil
	}
	ordered := slices.SortedStableFunc(slices.Values(tied), func(a, b *finding) int { return a.words.Time.Compare(b.words.Time) })
	if ordered[0].words.Time.Equal(ordered[1].words.Time) {
		return nil
	}
	return ordered[0]
}

// findLateStart looks for a peer that a replica gave up waiting for.
func (q *inquiry) findLateStart(first *finding) {
	failure, began := q.report.FirstFailure, first.replica.firstStart()
	var late []string
	for _, r := range q.replicas {
		if r == first.replica || began.IsZero() || r.current() == nil {
			continue
		}
		start := r.firstStart()
		if start.IsZero() && r.current().pod != nil {
			start = first.Time.Add(slowDeath) // it had still not started
		}
		// A peer that was up well before the death was not what it waited for.
		if delay := start.Sub(began); !start.IsZero() && delay >= lateStart && !start.Before(first.Time.Add(-lateStart)) {
			late = append(late, r.Name)
			q.report.Outside = append(q.report.Outside, report.Intervention{Action: "delay", Replica: r.Name, After: delay})
		}
	}
	source := cmp.Or(first.words.Source, first.Source)
	if len(late) > 0 {
		failure.Notes = append(failure.Notes, fmt.Sprintf("Inferred: it gave up waiting for %s, which started late (%s).", report.List(late), source))
	} else {
		failure.Notes = append(failure.Notes, fmt.Sprintf("Its last words are about a lost connection, but the dump shows no peer that failed before it (%s).", source))
	}
}

// firstStart is when the replica's own work could begin. Waiting for the master is part of that.
func (r *replica) firstStart() time.Time {
	for _, a := range r.Attempts {
		if a.Main || strings.HasPrefix(a.Container, "init-pytorch") {
			return a.StartedAt
		}
	}
	return time.Time{}
}

// listInterventions keeps each replica's first outside cause, unless the job was lost by then.
func (q *inquiry) listInterventions(candidates []*finding) {
	seen := map[*replica]bool{}
	first := q.report.FirstFailure
	for _, f := range candidates {
		isFirst := f.Replica == first.Replica && first.Class == report.Outside
		if f.Class == report.Own && f.Replica == first.Replica && !f.replica.restartsInPlace() &&
			len(f.replica.lives) == 1 && q.report.Verdict == report.Failed && first.Class == report.Own {
			return
		}
		if f.Class != report.Outside || seen[f.replica] || !isFirst && (f.doubtful || q.afterVerdict(f.Time)) {
			continue
		}
		seen[f.replica] = true
		var after time.Duration
		if start := f.replica.firstStart(); !start.IsZero() {
			after = max(f.Time.Sub(start), 0)
		}
		q.report.Outside = append(q.report.Outside, report.Intervention{Action: f.fault, Replica: f.Replica, After: after})
	}
}
