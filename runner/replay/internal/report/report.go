// Package report is the story of one job, whether it comes from a dump or from a local run.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The verdicts. A local run may also be Cancelled.
const (
	Succeeded = "Succeeded"
	Failed    = "Failed"
	None      = "None"
)

// Report is what explain prints.
type Report struct {
	// Job is namespace/name.
	Job  string `json:"job"`
	Kind string `json:"kind"`
	// Origin names the dump or the run.
	Origin  string `json:"origin"`
	Verdict string `json:"verdict"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// VerdictSource is empty when there is no verdict.
	VerdictSource   string   `json:"verdictSource,omitempty"`
	VerdictInferred bool     `json:"verdictInferred"`
	FirstFailure    *Failure `json:"firstFailure"`
	// Notes say what else bears on the outcome.
	Notes        []string `json:"notes"`
	Consequences []Entry  `json:"consequences"`
	Missing      []string `json:"missing"`
	// Timeline is in order of time. An entry about the whole job has no replica.
	Timeline []Entry `json:"timeline"`
	Replicas []*Lane `json:"replicas"`

	// Ended is the time of the verdict.
	Ended time.Time `json:"-"`
	// Deadline says that activeDeadlineSeconds ended the job.
	Deadline bool `json:"-"`
	// Outside is what was done to the job before its verdict, in order of time.
	Outside []Intervention `json:"-"`
}

// Failure is a death, or the reason why a replica never started.
type Failure struct {
	Replica   string `json:"replica"`
	Container string `json:"container,omitempty"`
	Attempt   int    `json:"attempt,omitempty"`
	// ExitCode is nil if there is none, or it isn't known.
	ExitCode *int      `json:"exitCode"`
	Reason   string    `json:"reason"`
	Message  string    `json:"message,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	// What says it in words that follow the replica's name.
	What     string `json:"what"`
	Source   string `json:"source"`
	Inferred bool   `json:"inferred"`
	// Notes say how it was chosen, and what is uncertain about it.
	Notes []string `json:"notes,omitempty"`
	// TiedWith are the failures that may just as well have been first.
	TiedWith []*Failure `json:"tiedWith,omitempty"`
	// LastLines are the end of its log.
	LastLines []string `json:"lastLines,omitempty"`

	Class Class `json:"-"`
}

// Class says where a failure came from.
type Class int

// The classes.
const (
	Own Class = iota
	Outside
	NeverStarted
)

// Intervention is an outside cause, in the terms of --fault.
type Intervention struct {
	Action, Replica string
	// After counts from the replica's start. For a delay, it is the delay.
	After time.Duration
}

// Entry is one line of a timeline.
type Entry struct {
	Time     time.Time `json:"time,omitzero"`
	Replica  string    `json:"replica"`
	What     string    `json:"what"`
	Source   string    `json:"source"`
	Inferred bool      `json:"inferred"`
	Warning  bool      `json:"warning,omitempty"`
}

// Lane is one index.
type Lane struct {
	Name     string     `json:"name"`
	Node     string     `json:"node,omitempty"`
	Attempts []*Attempt `json:"attempts"`
}

// Attempt is one start of one container.
type Attempt struct {
	Container  string    `json:"container"`
	Main       bool      `json:"main"`
	Number     int       `json:"number"`
	State      State     `json:"state"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	ExitCode   *int      `json:"exitCode"`
	Reason     string    `json:"reason,omitempty"`
	// Source is where its end is recorded, or else its start.
	Source string `json:"source"`
	// Log is nil if there is none.
	Log *Log `json:"-"`
}

// State is how an attempt was last seen.
type State string

// The states. One that ended in a way that isn't recorded is Unknown.
const (
	StateRunning   State = "Running"
	StateSucceeded State = "Succeeded"
	StateFailed    State = "Failed"
	StateStopped   State = "Stopped"
	StateUnknown   State = "Unknown"
)

// Label is like "attempt 2", and names any container but the main one.
func (a *Attempt) Label() string {
	if a.Main {
		return fmt.Sprintf("attempt %d", a.Number)
	}
	return fmt.Sprintf("container %s, attempt %d", a.Container, a.Number)
}

// Ending says how it ended, in words that follow a replica's name.
func (a *Attempt) Ending() string {
	var text string
	switch {
	case a.State == StateRunning:
		text = "was still running"
	case a.State == StateStopped && a.ExitCode != nil:
		text = fmt.Sprintf("was stopped, with code %d", *a.ExitCode)
	case a.State == StateStopped:
		text = "was stopped"
	case a.ExitCode != nil:
		text = fmt.Sprintf("exited with code %d (%s)", *a.ExitCode, a.Reason)
	case a.State == StateFailed:
		text = fmt.Sprintf("failed (%s), with an exit code that is not recorded", a.Reason)
	default:
		text = "ended in a way that is not recorded"
	}
	if !a.Main || a.Number > 1 {
		text += ", in " + a.Label()
	}
	return text
}

// Span gives the first and the last time in the report.
func (r *Report) Span() (first, last time.Time) {
	for _, entry := range r.Timeline {
		if !entry.Time.IsZero() {
			first, last = cmp.Or(first, entry.Time), entry.Time
		}
	}
	return first, last
}

const (
	lastLines = 12
	// longestText bounds a message or a log's line.
	longestText = 1000
)

// Finish puts a report in order, and passes all of its free text through hide.
func (r *Report) Finish(hide func(string) string) {
	tidy := func(texts ...*string) {
		for _, text := range texts {
			if *text = hide(Plain(*text)); len(*text) > longestText {
				*text = strings.ToValidUTF8((*text)[:longestText], "") + "..."
			}
		}
	}
	tidyAll := func(texts []string) []string {
		for i := range texts {
			tidy(&texts[i])
		}
		return append([]string{}, texts...)
	}
	tidyEntries := func(entries []Entry) []Entry {
		for i := range entries {
			tidy(&entries[i].What)
		}
		return append([]Entry{}, entries...)
	}
	tidy(&r.Message)
	r.Notes, r.Missing = tidyAll(r.Notes), tidyAll(r.Missing)
	slices.SortStableFunc(r.Timeline, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	r.Timeline, r.Consequences, r.Replicas = tidyEntries(r.Timeline), tidyEntries(r.Consequences), append([]*Lane{}, r.Replicas...)

	first := r.FirstFailure
	for _, lane := range r.Replicas {
		lane.Attempts = append([]*Attempt{}, lane.Attempts...)
		for _, a := range lane.Attempts {
			if a.Log == nil {
				continue
			}
			a.Log.Lines = tidyAll(a.Log.Lines)
			if r.FailedFirst(lane, a) {
				first.LastLines = a.Log.Lines[max(len(a.Log.Lines)-lastLines, 0):]
			}
		}
	}
	if first != nil {
		for _, f := range append([]*Failure{first}, first.TiedWith...) {
			tidy(&f.Message, &f.What)
			f.Notes = tidyAll(f.Notes)
		}
	}
}

// FailedFirst reports whether an attempt is the first failure's.
func (r *Report) FailedFirst(lane *Lane, a *Attempt) bool {
	f := r.FirstFailure
	return f != nil && f.Replica == lane.Name && f.Container == a.Container && f.Attempt == a.Number
}

// List joins names, and counts those past the first few.
func List(names []string) string {
	const most = 6
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}

// ByReplica parts the timeline. The whole job's entries are under "".
func (r *Report) ByReplica() map[string][]Entry {
	entries := map[string][]Entry{}
	for _, entry := range r.Timeline {
		entries[entry.Replica] = append(entries[entry.Replica], entry)
	}
	return entries
}

// Group is the first of some entries that say the same of different replicas.
type Group struct {
	Entry
	Names string
}

// GroupedConsequences lets a large gang fit a screen.
func (r *Report) GroupedConsequences() (groups []Group) {
	const fewest = 4
	names := map[string][]string{}
	for _, entry := range r.Consequences {
		names[entry.What] = append(names[entry.What], entry.Replica)
	}
	for _, entry := range r.Consequences {
		if alike := names[entry.What]; len(alike) < fewest {
			groups = append(groups, Group{entry, entry.Replica})
		} else if alike[0] == entry.Replica {
			groups = append(groups, Group{entry, fmt.Sprintf("%s and %d more", entry.Replica, len(alike)-1)})
		}
	}
	return groups
}
