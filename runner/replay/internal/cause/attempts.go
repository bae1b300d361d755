package cause

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

// operatorLag is how long after an exit the operator may record it.
const operatorLag = 2 * time.Second

type attempt struct {
	report.Attempt
	// init and sidecar say that it is an init container, and one that runs beside the main one.
	init, sidecar bool
	// back counts the later attempts of its container in its pod.
	back    int
	message string
	// startSource is empty if the start is not recorded.
	startSource string
	// lagging says that FinishedAt is when the exit was noticed.
	lagging  bool
	inferred bool
}

type attemptID struct {
	container string
	number    int
}

// findAttempts numbers each container's attempts over all of the replica's pods.
func (r *replica) findAttempts() {
	before := map[string]int{}
	r.exited = map[attemptID]bool{}
	for _, l := range r.lives {
		for _, c := range r.containers(l) {
			attempts := c.attempts()
			for i, a := range attempts {
				until := l.end
				if i+1 < len(attempts) {
					until = cmp.Or(attempts[i+1].StartedAt, until)
				}
				if a.State == report.StateUnknown {
					r.findExit(a, cmp.Or(a.StartedAt, l.begin), until)
				}
				a.Number += before[c.name]
			}
			if n := len(attempts); n > 0 {
				before[c.name] = attempts[n-1].Number
			}
			l.attempts = append(l.attempts, attempts...)
		}
		if len(l.attempts) == 0 && l.pod == nil {
			r.attemptFromExit(l, before)
		}
		for _, a := range l.attempts {
			r.Attempts = append(r.Attempts, &a.Attempt)
			if a.ExitCode != nil {
				r.exited[attemptID{a.Container, a.Number}] = true
			}
		}
	}
}

// container is what one pod's status and events say of one container.
type container struct {
	name                string
	main, init, sidecar bool
	status              *corev1.ContainerStatus
	source              dump.Source
	starts              []*dump.Event
}

// containers come in the order in which they start.
func (r *replica) containers(l *life) (list []*container) {
	byName := map[string]*container{}
	get := func(name string, init bool) *container {
		if byName[name] == nil {
			byName[name] = &container{name: name, main: name == r.main, init: init}
			list = append(list, byName[name])
		}
		return byName[name]
	}
	for _, c := range r.spec.InitContainers {
		get(c.Name, true).sidecar = c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
	}
	if l.pod != nil {
		status := &l.pod.Object.Status
		for i, s := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
			c := get(s.Name, i < len(status.InitContainerStatuses))
			c.status, c.source = &s, l.pod.Sources[s.Name]
		}
	}
	for _, e := range l.events {
		if e.Reason == "Started" {
			c := get(cmp.Or(e.Container, r.main), e.Init)
			c.starts = append(c.starts, e)
		}
	}
	return list
}

// attempts are those of which something is known: a status has the last two, and an event its first and last occurrence.
func (c *container) attempts() []*attempt {
	known := map[int]*attempt{}
	get := func(number int) *attempt {
		if known[number] == nil {
			known[number] = &attempt{init: c.init, sidecar: c.sidecar, Attempt: report.Attempt{
				Container: c.name, Main: c.main, Number: number, State: report.StateUnknown, Source: c.source.String(),
			}}
		}
		return known[number]
	}
	total := c.fromStatus(get)
	started := 0
	for _, e := range c.starts {
		started += e.Count
	}
	// Events that have expired were of the earliest starts.
	number := max(total-started, 0)
	for _, e := range c.starts {
		for _, at := range []struct {
			number int
			time   time.Time
		}{{number + 1, e.First}, {number + e.Count, e.Last}} {
			if c.status != nil && at.number > total {
				continue // the events were fetched after the pod
			}
			if a := get(at.number); a.startSource == "" && a.Reason != "StartError" {
				a.StartedAt, a.startSource = at.time, e.Source.String()
				if a.State == report.StateUnknown {
					a.Source = a.startSource
				}
			}
		}
		number += e.Count
	}
	if c.status == nil {
		total = number
	}
	if total > 1 && len(known) < 2 {
		get(total - 1)
	}
	attempts := slices.SortedFunc(maps.Values(known), func(a, b *attempt) int { return a.Number - b.Number })
	for _, a := range attempts {
		a.back = total - a.Number
	}
	return attempts
}

// fromStatus gives the number of starts.
func (c *container) fromStatus(get func(number int) *attempt) int {
	s := c.status
	if s == nil {
		return 0
	}
	total := max(int(s.RestartCount), 0) + 1
	states := []corev1.ContainerState{s.State, s.LastTerminationState}
	if s.State.Running == nil && s.State.Terminated == nil {
		if states = states[1:]; s.LastTerminationState.Terminated == nil {
			return total - 1
		}
	}
	for i, state := range states {
		if state.Running == nil && state.Terminated == nil || total-i < 1 {
			continue
		}
		a := get(total - i)
		if ended := state.Terminated; ended != nil {
			a.StartedAt = dump.Known(ended.StartedAt.Time)
			a.end(int(ended.ExitCode), ended.Reason, ended.Message, dump.Known(ended.FinishedAt.Time))
		} else {
			a.StartedAt, a.State = dump.Known(state.Running.StartedAt.Time), report.StateRunning
		}
		if !a.StartedAt.IsZero() {
			a.startSource = a.Source
		}
	}
	return total
}

func (a *attempt) end(code int, reason, message string, at time.Time) {
	a.ExitCode, a.FinishedAt, a.message = &code, at, strings.TrimSpace(message)
	if a.State, a.Reason = report.StateFailed, cmp.Or(reason, "Error"); code == 0 {
		a.State, a.Reason = report.StateSucceeded, "Completed"
	}
}

// findExit looks among the operator's events for an exit between two times. A zero time is no bound.
func (r *replica) findExit(a *attempt, from, until time.Time) {
	within := func(t time.Time) bool { return !t.Before(from) && (until.IsZero() || !t.After(until.Add(operatorLag))) }
	var best *exit
	var bestRank int
	var at time.Time
	for _, e := range r.exits {
		if cmp.Or(e.container, r.main) != a.Container {
			continue
		}
		var rank int
		var when time.Time
		switch {
		case !e.used && within(e.First):
			rank, when = 6, e.First
		case e.Count > 1 && within(e.Last) && e.Last.After(from):
			rank, when = 4, e.Last
		case e.Count > 2 && e.First.Before(from) && e.Last.After(from):
			rank, when = 2, until
		default:
			continue
		}
		// Of two events about one exit, the one with a reason says more.
		if e.reason != "" && (best == nil || best.code == e.code) {
			rank++
		}
		if rank > bestRank {
			best, bestRank, at = e, rank, when
		}
	}
	if best == nil {
		return
	}
	for _, e := range r.exits {
		e.used = e.used || e.code == best.code && cmp.Or(e.container, r.main) == a.Container && !e.First.After(at.Add(operatorLag))
	}
	a.end(best.code, best.reason, best.message, earliest(at, until))
	// With only a code, an OOM kill looks like any other SIGKILL.
	a.Source, a.lagging, a.inferred = best.Source.String(), true, bestRank < 4 || best.reason == "" && best.code == 137
}

// attemptFromExit is for a pod of which no start is recorded, such as one whose command was not found.
func (r *replica) attemptFromExit(l *life, before map[string]int) {
	for _, e := range r.exits {
		if e.Last.Before(l.begin) || !l.end.IsZero() && e.First.After(l.end) {
			continue
		}
		name := cmp.Or(e.container, r.main)
		a := &attempt{Attempt: report.Attempt{Container: name, Main: name == r.main, Number: before[name] + 1}}
		if r.findExit(a, l.begin, l.end); a.ExitCode != nil {
			l.attempts, before[name] = append(l.attempts, a), a.Number
		}
		return
	}
}

// last is a container's last attempt in a pod, or nil.
func (l *life) last(container string) *attempt {
	for _, a := range slices.Backward(l.attempts) {
		if a.Container == container {
			return a
		}
	}
	return nil
}

// decisive is the attempt that a pod's fate rests on: the main container's last, or else an init container's.
func (r *replica) decisive(l *life) *attempt {
	if a := l.last(r.main); a != nil {
		return a
	}
	for _, a := range slices.Backward(l.attempts) {
		if a.init && !a.sidecar {
			return a
		}
	}
	return nil
}

// lingeringSidecar is an ordinary container that runs on after the main one has ended for good.
func (r *replica) lingeringSidecar() *attempt {
	l := r.current()
	if l == nil || r.restart == "Always" {
		return nil
	}
	if main := l.last(r.main); main == nil || main.ExitCode == nil || *main.ExitCode != 0 && r.restart == "OnFailure" {
		return nil
	}
	if i := slices.IndexFunc(l.attempts, func(a *attempt) bool { return !a.init && a.State == report.StateRunning }); i >= 0 {
		return l.attempts[i]
	}
	return nil
}
