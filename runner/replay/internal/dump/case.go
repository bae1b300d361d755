package dump

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Case is what a dump has about one job.
type Case struct {
	Dump                  *Dump
	Kind, Namespace, Name string
	// Job is nil if the dump has only its pods or events.
	Job  *Job
	Pods []*Pod
	// Events are about the job or its PodGroup, and PodEvents about its pods. Both are in order of time.
	Events, PodEvents []*Event
	Groups            []*Status
	uid               string
}

// FullName is namespace/name.
func (c *Case) FullName() string { return c.Namespace + "/" + c.Name }

// Cases sorts a dump by job. Of jobs that had one name in turn, only the last counts.
func (d *Dump) Cases() []*Case {
	cases := map[string]*Case{}
	get := func(namespace, name string) *Case {
		key := namespace + "/" + name
		if cases[key] == nil {
			cases[key] = &Case{Dump: d, Namespace: namespace, Name: name}
		}
		return cases[key]
	}
	for _, job := range d.Jobs {
		// The manifest that was applied may lie beside the dump. It has no time, and so it loses.
		if c := get(job.Namespace, job.Name); c.Job == nil || !job.Created.Before(c.Job.Created) {
			c.Job, c.Kind, c.uid = job, job.Kind, job.UID
		}
	}
	byPod := map[string]*Case{}
	newestFirst := slices.SortedStableFunc(slices.Values(d.Pods), func(a, b *Pod) int { return b.Created.Compare(a.Created) })
	for _, pod := range newestFirst {
		if c := get(pod.Namespace, pod.JobName); c.claims(pod.JobUID) {
			c.Kind, c.Pods = cmp.Or(c.Kind, pod.JobKind), append(c.Pods, pod)
			byPod[pod.Namespace+"/"+pod.Name] = c
		}
	}
	events := slices.SortedStableFunc(slices.Values(d.Events), func(a, b *Event) int {
		// A name ends in the time of the first occurrence, in nanoseconds.
		return cmp.Or(a.First.Compare(b.First), cmp.Compare(a.Stamp(), b.Stamp()))
	})
	for _, e := range slices.Backward(events) {
		if RolesKey(e.About.Kind) != "" {
			c := get(e.About.Namespace, e.About.Name)
			c.Kind = cmp.Or(c.Kind, e.About.Kind)
			c.claims(e.About.UID)
		}
	}
	for _, e := range events {
		key := e.About.Namespace + "/" + e.About.Name
		if e.About.Kind == "Pod" {
			owner, _ := OwnerByName(e.About.Name)
			if c := cmp.Or(byPod[key], cases[e.About.Namespace+"/"+owner.JobName]); c != nil {
				c.PodEvents = append(c.PodEvents, e)
			}
		} else if c := cases[key]; c != nil && (e.About.Kind == "PodGroup" || RolesKey(e.About.Kind) != "" && c.claims(e.About.UID)) {
			c.Events = append(c.Events, e)
		}
	}
	for _, status := range d.Statuses {
		if c := cases[status.Namespace+"/"+status.Name]; c != nil && status.Kind == "PodGroup" {
			c.Groups = append(c.Groups, status)
		}
	}
	all := slices.SortedFunc(maps.Values(cases), func(a, b *Case) int { return cmp.Compare(a.FullName(), b.FullName()) })
	if ran := slices.DeleteFunc(slices.Clone(all), (*Case).onlyWritten); len(ran) > 0 {
		return ran
	}
	return all
}

// onlyWritten reports whether the job is a manifest that shows no trace of a cluster.
func (c *Case) onlyWritten() bool {
	return c.Job != nil && c.uid == "" && c.Job.Created.IsZero() && len(c.Job.Conditions)+len(c.Pods)+len(c.Events)+len(c.PodEvents) == 0
}

// claims reports whether a job's UID can be this one's. The first that it sees is.
func (c *Case) claims(uid string) bool {
	c.uid = cmp.Or(c.uid, uid)
	return uid == "" || uid == c.uid
}

// Stamp orders the events of one second, as far as their machines' clocks agree.
func (e *Event) Stamp() string { return e.Name[strings.LastIndexByte(e.Name, '.')+1:] }
