package cause

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

const (
	// maxReplicas bounds the replicas that are listed only because a count says so.
	maxReplicas = 2000
	// maxLives bounds the pods of one index. Past it, those in the middle are left out.
	maxLives = 100
	// maxEvents likewise bounds a pod's events and an index's exits, which are compared with each other.
	maxEvents = 1000
)

// replica is one index, with each pod that it has had.
type replica struct {
	report.Lane
	role  string
	index int
	// spec is its latest pod's, or else its role's template.
	spec    *corev1.PodSpec
	main    string
	restart string
	lives   []*life
	// exited has the attempts whose exit codes are known.
	exited map[attemptID]bool
	// The operator's events about it name the pod, but not which life of it.
	exits            []*exit
	deletions, waits []*dump.Event
}

// life is one pod. A pod that is made anew keeps its name, but not its UID.
type life struct {
	// pod is nil if only events remain.
	pod    *dump.Pod
	events []*dump.Event
	// end is the beginning of the next life, or zero.
	begin, end time.Time
	attempts   []*attempt
}

// restartsInPlace reports whether the kubelet starts a failed container again in the same pod.
func (r *replica) restartsInPlace() bool { return r.restart == "OnFailure" || r.restart == "Always" }

func (r *replica) current() *life {
	if len(r.lives) == 0 {
		return nil
	}
	return r.lives[len(r.lives)-1]
}

// event finds the first of a life's events with one of those reasons.
func (l *life) event(reasons ...string) *dump.Event {
	return l.find(func(e *dump.Event) bool { return slices.Contains(reasons, e.Reason) })
}

func (l *life) find(matches func(*dump.Event) bool) *dump.Event {
	if i := slices.IndexFunc(l.events, matches); i >= 0 {
		return l.events[i]
	}
	return nil
}

func (q *inquiry) replica(role string, index int) *replica {
	name := fmt.Sprintf("%s-%d", role, index)
	if q.byName[name] == nil {
		q.byName[name] = &replica{Lane: report.Lane{Name: name}, role: role, index: index, spec: &corev1.PodSpec{}}
		q.replicas = append(q.replicas, q.byName[name])
	}
	return q.byName[name]
}

var scheduledOn = regexp.MustCompile(`^Successfully assigned \S+ to (\S+)`)

func (q *inquiry) gatherReplicas() {
	roles := map[string]*dump.Role{}
	for _, role := range q.Roles() {
		name := strings.ToLower(role.Type)
		roles[name] = &role
		for index := 0; index < role.Replicas && len(q.replicas) < maxReplicas; index++ {
			q.replica(name, index)
		}
	}
	q.gatherLives()
	slices.SortFunc(q.replicas, func(a, b *replica) int { return cmp.Or(cmp.Compare(a.role, b.role), cmp.Compare(a.index, b.index)) })
	for _, r := range q.replicas {
		if role := roles[r.role]; role != nil {
			r.spec, r.restart = &role.Template.Spec, role.Restart
		}
		q.orderLives(r)
		q.thinEvents(r)
		for _, l := range r.lives {
			if l.pod != nil {
				r.spec, r.Node = &l.pod.Object.Spec, l.pod.Object.Spec.NodeName
				r.restart = cmp.Or(r.restart, string(r.spec.RestartPolicy))
			} else if e := l.event("Scheduled"); e != nil && scheduledOn.MatchString(e.Message) {
				r.Node = scheduledOn.FindStringSubmatch(e.Message)[1]
			}
		}
		r.main = q.MainContainer(r.spec)
	}
}

func (q *inquiry) gatherLives() {
	type key struct{ name, uid string }
	lives, owners := map[key]*life{}, map[string]*replica{}
	owner := func(pod string) *replica {
		if o, ok := dump.OwnerByName(pod); owners[pod] == nil && ok && o.JobName == q.Name {
			owners[pod] = q.replica(o.Role, o.Index)
		}
		return owners[pod]
	}
	for _, pod := range slices.Backward(q.Pods) {
		r, l := q.replica(pod.Role, pod.Index), &life{pod: pod, begin: pod.Created}
		owners[pod.Name], lives[key{pod.Name, pod.UID}], lives[key{pod.Name, ""}] = r, l, l
		r.lives = append(r.lives, l)
	}
	for _, e := range q.PodEvents {
		r, id := owner(e.About.Name), key{e.About.Name, e.About.UID}
		if r == nil {
			continue
		}
		// Some controllers name no UID, and a dump may have been stripped of them.
		if latest := lives[key{id.name, ""}]; lives[id] == nil && latest != nil && latest.pod != nil && latest.pod.UID == "" {
			lives[id] = latest
		}
		if lives[id] == nil {
			lives[id] = &life{begin: e.First}
			r.lives = append(r.lives, lives[id])
			if latest := lives[key{id.name, ""}]; latest == nil || latest.pod == nil {
				lives[key{id.name, ""}] = lives[id]
			}
		}
		lives[id].events = append(lives[id].events, e)
	}
	for _, e := range q.Events {
		if r := owner(podNamedBy(e)); r != nil {
			r.takeOperatorEvent(e)
		}
	}
}

var (
	namesPod       = regexp.MustCompile(`^(?:Error pod |(?:Created|Deleted) pod: |Pod: [^.\s]+\.)(\S+)`)
	containerExit  = regexp.MustCompile(`(?s)^Error pod \S+ container (\S+) exitCode: (-?\d{1,9}) terminated message: ?(.*)`)
	mainExit       = regexp.MustCompile(`^Pod: \S+ exited with code (-?\d{1,9})`)
	containerWaits = regexp.MustCompile(`(?s)^Error pod \S+ (?:container \S+ waiting|condition) message: ?(.*)`)
)

// podNamedBy gives the pod that one of the operator's events is about, or "".
func podNamedBy(e *dump.Event) string {
	if match := namesPod.FindStringSubmatch(e.Message); match != nil {
		return match[1]
	}
	return ""
}

// exit is the operator's word that a container ended. An empty container is the main one.
type exit struct {
	*dump.Event
	container, reason, message string
	code                       int
	// used says that its first occurrence is accounted for.
	used bool
}

func (r *replica) takeOperatorEvent(e *dump.Event) {
	if m := containerExit.FindStringSubmatch(e.Message); m != nil {
		code, _ := strconv.Atoi(m[2])
		r.exits = append(r.exits, &exit{Event: e, container: m[1], reason: e.Reason, message: m[3], code: code})
	} else if m := mainExit.FindStringSubmatch(e.Message); m != nil {
		code, _ := strconv.Atoi(m[1])
		r.exits = append(r.exits, &exit{Event: e, code: code})
	} else if e.Reason == "SuccessfulDeletePod" {
		r.deletions = append(r.deletions, e)
	} else if containerWaits.MatchString(e.Message) {
		r.waits = append(r.waits, e)
	}
}

// orderLives also drops the pods of an earlier job of this name, whose events outlive them.
func (q *inquiry) orderLives(r *replica) {
	var created time.Time
	if q.Job != nil {
		created = q.Job.Created
	} else if i := slices.IndexFunc(q.Events, func(e *dump.Event) bool { return e.Reason == "SuccessfulCreatePod" }); i >= 0 {
		created = q.Events[i].First.Add(-time.Second)
	}
	r.lives = slices.DeleteFunc(r.lives, func(l *life) bool { return l.pod == nil && l.begin.Before(created) })
	slices.SortStableFunc(r.lives, func(a, b *life) int {
		if order := a.begin.Compare(b.begin); order != 0 || (a.pod == nil) == (b.pod == nil) {
			return order
		} else if a.pod == nil {
			return -1
		}
		return 1
	})
	if n := len(r.lives); n > maxLives {
		r.lives = bothEnds(r.lives, maxLives)
		q.note("%s had %d pods. Only the first and the last %d are shown and counted.", r.Name, n, maxLives/2)
	}
	// The operator's events may be all that is left of a pod.
	if len(r.lives) == 0 && len(r.exits)+len(r.waits) > 0 || len(r.exits) > 0 && r.exits[0].First.Before(r.lives[0].begin) {
		r.lives = slices.Insert(r.lives, 0, &life{})
	}
	for i := 1; i < len(r.lives); i++ {
		r.lives[i-1].end = r.lives[i].begin
	}
}

func (q *inquiry) thinEvents(r *replica) {
	most := len(r.exits)
	r.exits = bothEnds(r.exits, maxEvents)
	for _, l := range r.lives {
		most, l.events = max(most, len(l.events)), bothEnds(l.events, maxEvents)
	}
	if most > maxEvents {
		q.note("A pod of %s has %d events. Only the first and the last %d are shown and counted.", r.Name, most, maxEvents/2)
	}
}

// bothEnds leaves out the middle of a list that has more than the most.
func bothEnds[T any](list []T, most int) []T {
	if len(list) <= most {
		return list
	}
	return slices.Delete(list, most/2, len(list)-most/2)
}
