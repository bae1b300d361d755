package cause

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

var (
	// noLog is what kubectl prints in the place of one.
	noLog    = regexp.MustCompile(`^(Error from server|error: (a container name|container \S+ is not valid)|Request log error|unable to retrieve container logs)`)
	previous = regexp.MustCompile(`(?i)(^|[^a-z])prev(ious)?($|[^a-z])`)
)

// attachLogs gives each log to the attempt that `kubectl logs` would have shown.
func (q *inquiry) attachLogs() {
	otherNamespaces := map[string]bool{}
	for _, pod := range q.Dump.Pods {
		if pod.JobName == q.Name && pod.Namespace != q.Namespace {
			otherNamespaces[pod.Namespace] = true
		}
	}
	var strays []string
	for _, log := range q.Dump.Logs {
		folders := strings.Split(path.Dir(log.Source.File), "/")
		if cmp.Or(log.Namespace, q.Namespace) != q.Namespace || noLog.MatchString(log.Tail) ||
			log.Namespace == "" && slices.ContainsFunc(folders, func(name string) bool { return otherNamespaces[name] }) {
			continue
		}
		if r, rest := q.replicaNamedIn(cmp.Or(log.Pod, log.Source.File)); r != nil {
			r.attach(log, rest, q.Name)
		} else if log.Pod == "" && path.Ext(log.Source.File) == ".log" && !namesAnyPod.MatchString(log.Source.File) {
			strays = append(strays, log.Source.File)
		}
	}
	if len(strays) > 0 {
		q.note("These logs are not used, since their names say no pod: %s. Name each like %s-worker-0.log.", report.List(strays), q.Name)
	}
}

var (
	namesAnyPod = regexp.MustCompile(`-[a-z]+-\d+\b`)
	replicaName = regexp.MustCompile(`[a-z]+-\d+`)
	// nameStart is what may come before a pod's name in a path.
	nameStart = regexp.MustCompile(`(^|[/_. ])(logs?-|pod-|prev(ious)?-)?$`)
)

// replicaNamedIn gives the replica that a path names last, and what follows its
// name. A path may leave the job's name out, but may not have another job's.
func (q *inquiry) replicaNamedIn(name string) (r *replica, rest string) {
	name = strings.ToLower(name)
	for _, at := range replicaName.FindAllStringIndex(name, -1) {
		const enough = 16 // for any match of nameStart
		before := strings.TrimSuffix(name[:at[0]], q.Name+"-")
		if named := q.byName[name[at[0]:at[1]]]; named != nil && nameStart.MatchString(before[max(len(before)-enough, 0):]) {
			r, rest = named, name[at[1]:]
		}
	}
	return r, rest
}

// attach takes the container from what follows the pod in the file's name.
func (r *replica) attach(log *dump.Log, rest, job string) {
	l := r.current()
	if l == nil {
		return
	}
	container := log.Container
	for _, a := range l.attempts {
		if log.Container == "" && len(a.Container) > len(container) && strings.Contains(strings.TrimSuffix(rest, path.Ext(rest)), a.Container) {
			container = a.Container
		}
	}
	container = cmp.Or(container, r.main)
	back := 0
	// While a container waits to be restarted, both logs are of its last attempt.
	if previous.MatchString(strings.ReplaceAll(log.Source.File, job, "")) && !l.waiting(container) {
		back = 1
	}
	for _, a := range l.attempts {
		if a.Container == container && a.back == back && (a.Log == nil || len(a.Log.Lines) == 0) {
			a.Log = report.NewLog(log.Source.File, log.Source.Line, log.Tail)
		}
	}
}

func (l *life) waiting(container string) bool {
	if l.pod == nil {
		return false
	}
	for _, s := range slices.Concat(l.pod.Object.Status.InitContainerStatuses, l.pod.Object.Status.ContainerStatuses) {
		if s.Name == container {
			return s.State.Waiting != nil
		}
	}
	return false
}
