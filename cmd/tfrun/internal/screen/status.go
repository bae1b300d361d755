package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/store"
)

// Runs prints the table of `tfrun ps`.
func (s *Screen) Runs(objects []*runner.Object) {
	rows := [][]string{s.heading("RUN", "NAME", "KIND", "PHASE", "QUEUE", "RUNNING", "AGE")}
	for _, o := range objects {
		name, position := o.Metadata.Name, "-"
		if o.Metadata.Namespace != "default" {
			name = o.Metadata.Namespace + "/" + name
		}
		if o.Status.Queue != nil {
			position = strconv.Itoa(o.Status.Queue.Position)
		}
		age := strings.Replace(duration(time.Since(o.Metadata.CreationTimestamp).Truncate(time.Second)), ".0s", "s", 1)
		rows = append(rows, []string{o.Metadata.UID, name, o.Kind, s.phase(string(o.Status.Phase)), position, running(o), age})
	}
	s.table("", rows)
}

// running is like "PS 1/1, Worker 0/2".
func running(o *runner.Object) string {
	var parts []string
	replicas := o.Status.Replicas
	for len(replicas) > 0 {
		total, active := 0, 0
		for ; total < len(replicas) && replicas[total].Type == replicas[0].Type; total++ {
			if replicas[total].Phase == store.ReplicaRunning {
				active++
			}
		}
		parts, replicas = append(parts, fmt.Sprintf("%s %d/%d", Text(replicas[0].Type), active, total)), replicas[total:]
	}
	return strings.Join(parts, ", ")
}

// Status prints a run, each index and each attempt.
func (s *Screen) Status(o *runner.Object) {
	status := o.Status
	phase := s.phase(string(status.Phase))
	if status.ExitCode != nil {
		phase += fmt.Sprintf(" (%s, exit code %d)", status.Reason, *status.ExitCode)
	}
	facts := [][]string{
		{"Job:", fmt.Sprintf("%s %s/%s", o.Kind, o.Metadata.Namespace, o.Metadata.Name)},
		{"Run:", o.Metadata.UID + ", on the " + status.Engine + " engine"},
		{"Phase:", phase},
	}
	if status.Message != "" {
		facts = append(facts, []string{"Message:", oneLine(status.Message)})
	}
	if !status.StartTime.IsZero() {
		facts = append(facts, []string{"Started:", status.StartTime.Local().Format(time.DateTime) + ", for " + duration(status.Elapsed)})
	}
	if status.FirstFailure != nil {
		facts = append(facts, []string{"First failure:", describeFailure(o, status.FirstFailure)})
	}
	s.table("", facts)
	if q := status.Queue; q != nil {
		s.Printf("\nUnschedulable, and number %d in the queue:\n  %s\n", q.Position, indent(Text(q.Message), 2))
	}

	rows := [][]string{s.heading("REPLICA", "PHASE", "NODE", "ATTEMPT", "TIME", "EXIT", "REASON", "GPUS")}
	for _, r := range status.Replicas {
		lead := []string{r.Name, s.phase(string(r.Phase))}
		attempts := slices.Concat(r.OtherAttempts, r.Attempts)
		if len(attempts) == 0 {
			rows = append(rows, append(lead, Text(cmp.Or(r.Node, "-")), "-", "-", "-", "-", gpus(r.GPUs)))
		}
		for i, a := range attempts {
			rows = append(rows, append(lead, attemptCells(a, i < len(r.OtherAttempts))...))
			lead = []string{"", ""}
		}
	}
	s.Printf("\n")
	s.table("", rows)
}

func attemptCells(a runner.Attempt, named bool) []string {
	number, end, code := strconv.Itoa(a.Number), time.Now(), "-"
	if named {
		number += " of " + a.Container
	}
	if a.ExitCode != nil {
		end, code = a.FinishedAt, strconv.Itoa(*a.ExitCode)
	}
	return []string{Text(a.Node), number, duration(end.Sub(a.StartedAt)), code, cmp.Or(a.Reason, "-"), gpus(a.GPUs)}
}

func gpus(uuids []string) string { return cmp.Or(Text(strings.Join(uuids, ",")), "-") }

func (s *Screen) heading(cells ...string) []string {
	for i, cell := range cells {
		cells[i] = s.Paint(Bold, cell)
	}
	return cells
}

func (s *Screen) phase(phase string) string {
	styles := map[string]Style{"Succeeded": Green, "Failed": Red, "Cancelled": Yellow, "Restarting": Yellow, "Unknown": Yellow}
	return s.Paint(styles[phase], phase)
}
