package cause

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

// obstacles words the reasons for which a pod never starts.
var obstacles = map[string]string{
	"Unschedulable":              "no node could take it",
	"SchedulingGated":            "a scheduling gate holds it back",
	"ErrImagePull":               "its image can't be pulled",
	"ErrImageNeverPull":          "its image is not on the node",
	"InvalidImageName":           "its image's name is not valid",
	"CreateContainerConfigError": "its container can't be configured",
	"CreateContainerError":       "its container can't be created",
	"FailedMount":                "a volume can't be mounted",
	"FailedAttachVolume":         "a volume can't be attached",
	"FailedCreatePodSandBox":     "its node can't set the pod up",
	"FailedCreatePod":            "its pod can't be created",
}

func obstacle(reason, message string, at time.Time, source dump.Source) *finding {
	if reason == "ImagePullBackOff" {
		reason = "ErrImagePull" // the kubelet alternates between the two
	}
	what := cmp.Or(obstacles[reason], "it waits") + " (" + reason + ")"
	return &finding{Failure: report.Failure{Reason: reason, Message: message, Time: at, Source: source.String(), What: what}}
}

// ordinaryWaits are no obstacles, or are the result of a failure.
var ordinaryWaits = []string{"", "ContainerCreating", "PodInitializing", "CrashLoopBackOff", "ContainersNotReady", "ContainersNotInitialized", "PodFailed", "PodCompleted"}

var absentObject = regexp.MustCompile(`(?i)(configmap|secret) "[^"]*" not found|couldn't find key`)

// stuck says why a pod's main container has not started, if anything is in its way.
func (r *replica) stuck(l *life) *finding {
	if l.pod != nil {
		if c := condition(l.pod.Conditions, "PodScheduled"); c != nil && c.Status != "True" {
			f := obstacle(cmp.Or(c.Reason, "Unschedulable"), c.Message, cmp.Or(c.Time, l.begin), c.Source)
			// A gang scheduler also holds back the pods that would have fitted.
			if f.doubtful = c.Reason == "Schedulable" || c.Reason == "Undetermined"; f.doubtful {
				f.Reason, f.What = "Unschedulable", "the rest of its gang doesn't fit"
			}
			return f
		}
		for _, s := range slices.Concat(l.pod.Object.Status.InitContainerStatuses, l.pod.Object.Status.ContainerStatuses) {
			if w := s.State.Waiting; w != nil && !slices.Contains(ordinaryWaits, w.Reason) {
				since := l.begin
				if e := l.event("Failed", "ErrImageNeverPull", "InspectFailed"); e != nil {
					since = e.First
				}
				f := obstacle(w.Reason, w.Message, since, l.pod.Sources[s.Name])
				f.Container = s.Name
				return f
			}
		}
	}
	// Only the last obstacle counts, and none that a later step got past.
	for _, e := range slices.Backward(l.events) {
		reason := e.Reason
		switch {
		case reason == "Started" || reason == "Scheduled" && l.event("FailedMount", "FailedAttachVolume", "Failed") == nil:
			return nil
		case reason == "FailedScheduling":
			reason = "Unschedulable"
		case reason == "Failed" && strings.HasPrefix(e.Message, "Failed to pull image"):
			reason = "ErrImagePull"
		case reason == "Failed" && absentObject.MatchString(e.Message):
			reason = "CreateContainerConfigError"
		case reason == "Pulling" || reason == "Pulled":
			if l.event("Failed", "ErrImageNeverPull") == nil {
				return nil
			}
		}
		if obstacles[reason] != "" {
			return obstacle(reason, e.Message, e.First, e.Source)
		}
	}
	if l.pod == nil && len(l.attempts) == 0 {
		for _, e := range slices.Backward(r.waits) {
			if !slices.Contains(ordinaryWaits, e.Reason) && !e.Last.Before(l.begin) {
				return obstacle(e.Reason, containerWaits.FindStringSubmatch(e.Message)[1], e.First, e.Source)
			}
		}
	}
	return nil
}

// findStuckGang is for replicas that show no obstacle of their own: a gang
// scheduler or a quota may keep their pods from being placed, or even made.
func (q *inquiry) findStuckGang() {
	var f *finding
	for _, e := range q.Events {
		if e.Reason == "FailedCreatePod" || e.About.Kind == "PodGroup" && e.Reason == "Unschedulable" {
			f = obstacle(e.Reason, e.Message, e.First, e.Source)
		}
	}
	for _, group := range q.Groups {
		if c := condition(group.Conditions, "Unschedulable"); c != nil && c.Status == "True" {
			f = obstacle(c.Type, c.Message, cmp.Or(group.Created, c.Time), c.Source)
		}
	}
	if f == nil || slices.ContainsFunc(q.findings, func(f *finding) bool { return f.Class == report.NeverStarted && !f.doubtful }) {
		return
	}
	waiting := slices.DeleteFunc(slices.Clone(q.replicas), func(r *replica) bool { return r.Node != "" || len(r.Attempts) > 0 })
	if len(waiting) == 0 || f.Reason == "Unschedulable" && len(waiting) < len(q.replicas) {
		return
	}
	if f.Reason == "Unschedulable" {
		f.What = "its gang was never scheduled (Unschedulable)"
	}
	var names []string
	for _, r := range waiting {
		names = append(names, r.Name)
	}
	f.Class, f.What = report.NeverStarted, "never started: "+f.What
	f.Notes = []string{"This is recorded for the job, and for no one replica. It holds back " + report.List(names) + "."}
	q.add(waiting[0], nil, f)
}
