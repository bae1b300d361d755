package cause

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

// reasonDeleted is the only reason that is not Kubernetes' own.
const reasonDeleted = "Deleted"

const lostItsNode = "lost its node"

// removals words the reasons for which a cluster takes a pod away.
var removals = map[string]string{
	"EvictionByEvictionAPI":     "was evicted through the API, as by a drain",
	"Evicted":                   "was evicted",
	"Evict":                     "was evicted by the gang scheduler",
	"Preempted":                 "was preempted",
	"Preempting":                "was preempted",
	"PreemptionByScheduler":     "was preempted",
	"PreemptionByKubeScheduler": "was preempted",
	"TerminationByKubelet":      "was ended by its node's kubelet",
	"Terminated":                "was ended by its node's shutdown",
	"Shutdown":                  "was ended by its node's shutdown",
	"NodeShutdown":              "was ended by its node's shutdown",
	"DeadlineExceeded":          "ran into its pod's own activeDeadlineSeconds",
	"NodeLost":                  lostItsNode,
	"NodeNotReady":              lostItsNode,
	"DeletionByPodGC":           lostItsNode,
	"DeletionByTaintManager":    lostItsNode,
	"TaintManagerEviction":      lostItsNode,
	"ContainerStatusUnknown":    lostItsNode,
	reasonDeleted:               "was deleted",
}

// judgeRemoval looks for what took a pod away, and gives the attempts that ended because of it.
func (q *inquiry) judgeRemoval(r *replica, l *life) map[*attempt]bool {
	a := r.decisive(l)
	f, byKubelet := q.disruption(l, a)
	if f == nil {
		f = r.deletion(l)
	}
	if f == nil {
		return nil
	}
	if byKubelet && a != nil {
		// The kubelet says why only once the containers are dead.
		f.Time = earliest(f.Time, a.FinishedAt)
	}
	f.Time = cmp.Or(f.Time, l.begin)
	taken := map[*attempt]bool{}
	for _, b := range l.attempts {
		ended := b.ExitCode != nil && !b.FinishedAt.IsZero() && b.FinishedAt.Before(f.Time)
		finishedInit := b.init && !b.sidecar && b != a
		if b.back == 0 && !ended && !finishedInit {
			taken[b] = true
		}
	}
	// What had ended for good was only tidied away.
	if a != nil && !taken[a] && (a.Main && a.State == report.StateSucceeded || a.State == report.StateFailed && !r.restartsInPlace()) {
		return nil
	}
	if a == nil && f.Reason == reasonDeleted && q.afterVerdict(f.Time) {
		return nil
	}

	cleanUp := f.Reason == reasonDeleted && r.deletedByOperator(f.Time)
	if cleanUp && a != nil && a.lagging && a.State == report.StateFailed && !a.FinishedAt.After(f.Time) {
		return nil // the operator saw it fail before it deleted it
	}
	for b := range taken {
		if b.State = report.StateFailed; cleanUp || b != a || q.afterVerdict(f.Time) {
			b.State = report.StateStopped
		}
		if b.Reason = f.Reason; b.ExitCode == nil {
			b.FinishedAt, b.Source = f.Time, f.Source
		}
	}
	// A pod that someone deleted is still there for the operator to delete as it cleans up.
	if f.doubtful = cleanUp; cleanUp && (q.report.Ended.IsZero() || f.Time.Before(q.report.Ended.Add(-operatorLag)) || q.afterVerdict(f.Time)) {
		return taken
	}
	if cleanUp {
		f.Notes = append(f.Notes, "The operator deleted this pod too, as it cleaned up. Nothing else in the dump explains the verdict.")
	}
	what := cmp.Or(removals[f.Reason], "was refused or ended by its node")
	f.Class, f.What, f.lostNode, f.fault = report.Outside, cmp.Or(f.What, what+" ("+f.Reason+")"), what == lostItsNode, "evict"
	// An eviction fails a job under any restart policy. A pod that its node ends is only a failed pod.
	if byKubelet || !l.end.IsZero() && !q.afterVerdict(l.end.Add(time.Second)) {
		f.fault = "kill"
	}
	if !taken[a] {
		a = nil
	}
	q.add(r, a, f)
	return taken
}

// disruption is a removal whose reason is recorded. The pod's own word is best, and then an event's.
func (q *inquiry) disruption(l *life, a *attempt) (f *finding, byKubelet bool) {
	found := func(reason, message string, at time.Time, source string) {
		if f == nil {
			f = &finding{Failure: report.Failure{Reason: reason, Message: message, Source: source}}
		}
		f.Time = earliest(f.Time, at)
	}
	alive := false
	if pod := l.pod; pod != nil {
		status, target := pod.Object.Status, condition(pod.Conditions, "DisruptionTarget")
		ready := condition(pod.Conditions, "Ready")
		alive = pod.Object.DeletionTimestamp == nil && (status.Phase != "Running" || ready == nil || ready.Status == "True") && status.Phase != "Unknown"
		if status.Reason != "" && (status.Phase == "Failed" || status.Reason == "NodeLost") {
			found(status.Reason, status.Message, time.Time{}, pod.StatusSource.String())
			byKubelet = status.Reason != "NodeLost"
		}
		if target != nil && target.Status == "True" {
			found(target.Reason, target.Message, target.Time, target.Source.String())
			byKubelet = byKubelet || target.Reason == "TerminationByKubelet"
		}
		if a != nil && a.Reason == "ContainerStatusUnknown" {
			found(a.Reason, a.message, a.FinishedAt, a.Source)
		}
		if node, down := q.nodes[pod.Object.Spec.NodeName]; down && (f == nil || removals[f.Reason] == lostItsNode) && a != nil && a.State == report.StateRunning {
			found("NodeNotReady", "The node "+pod.Object.Spec.NodeName+" is not ready: "+node.Message, node.Time, node.Source.String())
		}
	}
	for _, e := range l.events {
		switch e.Reason {
		case "Evicted", "Evict", "Preempted", "Preempting":
			found(e.Reason, e.Message, e.First, e.Source.String())
			byKubelet = byKubelet || e.Reason == "Preempting" || e.Reason == "Evicted" && byNodePressure(e.Message)
		case "TaintManagerEviction":
			if strings.HasPrefix(e.Message, "Marking") && (f != nil || !alive) {
				found(e.Reason, e.Message, e.First, e.Source.String())
			}
		case "NodeNotReady":
			// A node that came back, as an exit on record or a later event shows, was not lost.
			cameBack := alive || a != nil && a.ExitCode != nil || l.find(func(later *dump.Event) bool {
				return later.Last.After(e.Last) && slices.Contains([]string{"Started", "Killing"}, later.Reason)
			}) != nil
			if f != nil && removals[f.Reason] == lostItsNode || f == nil && !cameBack {
				found(e.Reason, e.Message, e.Last, e.Source.String())
			}
		}
	}
	return f, byKubelet
}

func byNodePressure(message string) bool {
	return strings.Contains(message, "The node ") || strings.Contains(message, "limit")
}

// deletion is a removal for which no reason is recorded.
func (r *replica) deletion(l *life) *finding {
	killing := l.find(func(e *dump.Event) bool {
		// The kubelet also stops a native sidecar, once the main container is done.
		return e.Reason == "Killing" && !strings.Contains(e.Message, "probe") && !strings.Contains(e.Message, "Hook") && (!e.Init || l.last(r.main) == nil)
	})
	f := &finding{Failure: report.Failure{Reason: reasonDeleted}}
	if killing != nil {
		f.Time, f.Source, f.stamp = killing.First, killing.Source.String(), killing.Stamp()
	}
	switch {
	case l.pod != nil && l.pod.Object.DeletionTimestamp != nil:
		// That is when its grace period ends.
		asked := dump.Known(l.pod.Object.DeletionTimestamp.Time)
		if grace := l.pod.Object.DeletionGracePeriodSeconds; grace != nil && !asked.IsZero() {
			asked = asked.Add(-time.Duration(min(max(*grace, 0), 1<<20)) * time.Second)
		}
		f.Time, f.Source = earliest(f.Time, asked), l.pod.Source.String()
		f.Notes = []string{"The pod has no DisruptionTarget condition, which marks an eviction from Kubernetes 1.26 on. On an older cluster, the dump can't tell an eviction from a deletion."}
	case l.pod == nil && killing != nil:
		f.What, f.Inferred = "was evicted or deleted", true
		f.Notes = []string{"The pod is gone, and its Killing event is the same for both, so the dump can't tell an eviction (EvictionByEvictionAPI) from a deletion. The cluster's audit log can."}
	default:
		return nil
	}
	return f
}

func (r *replica) deletedByOperator(at time.Time) bool {
	return slices.ContainsFunc(r.deletions, func(e *dump.Event) bool {
		near := func(t time.Time) bool { return !t.After(at.Add(time.Second)) && at.Sub(t) <= 2*operatorLag }
		return near(e.First) || near(e.Last) || e.Count > 2 && e.First.Before(at) && e.Last.After(at)
	})
}
