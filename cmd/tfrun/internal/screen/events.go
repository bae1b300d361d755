package screen

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/store"
)

// Event prints one line of `tfrun events`.
func (s *Screen) Event(e store.Event) {
	reason := fmt.Sprintf("%-17s", Text(e.Reason))
	if e.Warning {
		reason = s.Paint(Yellow, reason)
	}
	const timeLayout = "2006-01-02 15:04:05.000"
	head := fmt.Sprintf("%s  %-16s %s ", e.Time.Local().Format(timeLayout), subject(e), reason)
	s.Printf("%s%s\n", head, indent(Text(e.Message), width(head)))
}

// routine are the events that would only clutter the live logs.
var routine = []string{"Note", "Scheduled", "Started", "Stopping", "Stopped", "Released", "Cancelled"}

// LiveEvent prints an event among the live logs, if it tells something that they don't.
func (s *Screen) LiveEvent(e store.Event) {
	message := e.Message
	if e.Index != nil {
		message = subject(e) + " " + message
	}
	switch {
	case slices.Contains(routine, e.Reason):
	case e.Reason == "Succeeded", e.Reason == "Failed":
		s.Say("the job has %s; cleaning up", strings.ToLower(e.Reason))
	case e.Reason == "Unschedulable":
		s.Say("waiting: %s", message)
	case e.Warning:
		s.say(Yellow, "tfrun:", message)
	default:
		s.Say("%s", message)
	}
}

// Stage shows on a terminal that a job is waiting or starting, and for how long.
func (s *Screen) Stage(stage runner.Stage) {
	elapsed := time.Since(stage.Since).Truncate(time.Second)
	switch {
	case stage.Position > 0:
		s.Progress(fmt.Sprintf("waiting as number %d in the queue (%s)", stage.Position, elapsed))
	case stage.Phase == store.Starting:
		s.Progress(fmt.Sprintf("%s started %d of %d replicas (%s)", s.bar(int64(stage.Started), int64(stage.Replicas)), stage.Started, stage.Replicas, elapsed))
	default:
		s.Progress("")
	}
}

// subject is like worker-1, worker-1/setup or worker-1#2 for a second attempt.
func subject(e store.Event) string {
	if e.Index == nil {
		return "job"
	}
	name := fmt.Sprintf("%s-%d", e.Role, *e.Index)
	if e.Container != "" {
		name += "/" + e.Container
	}
	if e.Attempt > 1 {
		name += fmt.Sprintf("#%d", e.Attempt)
	}
	return Text(name)
}

// Note prints a remark about the manifest.
func (s *Screen) Note(n spec.Note) {
	place := n.File
	if n.Line > 0 {
		place += fmt.Sprintf(":%d", n.Line)
	}
	message := strings.Join(slices.DeleteFunc([]string{place, n.Field, n.Message}, func(part string) bool { return part == "" }), ": ")
	if n.Warning {
		s.say(Yellow, "warning:", message)
	} else {
		s.say(Faint, "note:", message)
	}
}
