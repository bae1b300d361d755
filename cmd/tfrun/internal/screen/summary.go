package screen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/store"
)

// Summary is the last screen of a run.
type Summary struct {
	Object *runner.Object
	// LastLines and Hint are about the first failure of a failed run.
	LastLines []string
	Hint      string
	// Next is the command to type next.
	Next string
}

// Summary says how a run ended and, if it failed, what failed first and why.
func (s *Screen) Summary(summary Summary) {
	o, status := summary.Object, summary.Object.Status
	s.Printf("\n%s: %s %s/%s, run %s", s.phase(string(status.Phase)), o.Kind, o.Metadata.Namespace, o.Metadata.Name, o.Metadata.UID)
	if !status.StartTime.IsZero() {
		s.Printf(", after %s", duration(status.Elapsed))
	}
	s.Printf("\n")
	if status.Phase == store.Failed && status.FirstFailure == nil {
		s.Printf("%s: %s\n", status.Reason, Text(status.Message))
	} else if status.Phase != store.Succeeded {
		s.Printf("%s\n", Text(status.Message))
	}

	first, heading, rest := status.FirstFailure, "Replicas:", status.Replicas
	switch {
	case first == nil:
	case status.Phase != store.Failed:
		s.Printf("On the way, %s.\n", describeFailure(o, first))
	default:
		s.firstFailure(summary)
		heading = "Consequences:"
		rest = slices.DeleteFunc(slices.Clone(rest), func(r runner.Replica) bool { return r.Name == first.Replica })
	}
	if len(rest) > 0 {
		s.Printf("\n%s\n", s.Paint(Bold, heading))
		s.table("  ", s.outcomes(rest))
	}
	if status.Holding {
		s.Printf("\nSome of the run's containers could not be removed yet. Every later tfrun command tries again.\n")
	}
	s.Printf("\n%s %s\n", s.Paint(Bold, "Next:"), Text(summary.Next))
}

func (s *Screen) firstFailure(summary Summary) {
	o, first := summary.Object, summary.Object.Status.FirstFailure
	s.Printf("\n%s %s\n", s.Paint(Red, "First failure:"), describeFailure(o, first))
	for _, text := range []string{first.Message, summary.Hint} {
		if text = strings.TrimSpace(Text(text)); text != "" {
			s.Printf("  %s\n", indent(text, 2))
		}
	}
	if len(summary.LastLines) == 0 {
		s.Printf("  It printed nothing.\n")
	} else {
		s.Printf("  Its last lines:\n")
	}
	for _, line := range summary.LastLines {
		s.Printf("  %s %s\n", s.Paint(Faint, "|"), line)
	}
	if last := o.Status.DecidingFailure; last != nil && *last != *first {
		s.Printf("\n%s %s\n", s.Paint(Bold, "The job ended when"), describeFailure(o, last))
	}
}

// outcomes has a row for each run of neighbours that ended alike, so that a large gang fits the screen.
func (s *Screen) outcomes(replicas []runner.Replica) [][]string {
	const fewest = 4
	var rows [][]string
	for len(replicas) > 0 {
		head, alike := replicas[0], 1
		for ; alike < len(replicas); alike++ {
			if r := replicas[alike]; r.Type != head.Type || r.Index != head.Index+alike || r.Phase != head.Phase || outcome(r) != outcome(head) {
				break
			}
		}
		name := head.Name
		if alike < fewest {
			alike = 1
		} else {
			name += " to " + replicas[alike-1].Name
		}
		rows, replicas = append(rows, []string{name, s.phase(string(head.Phase)), outcome(head)}), replicas[alike:]
	}
	return rows
}

func outcome(r runner.Replica) string {
	if len(r.Attempts) == 0 {
		return "never started"
	}
	last := r.Attempts[len(r.Attempts)-1]
	var text string
	switch {
	case last.ExitCode == nil:
		text = "last seen running"
	case last.Reason == string(store.ReplicaStopped):
		text = fmt.Sprintf("by tfrun, with exit code %d", *last.ExitCode)
	default:
		text = fmt.Sprintf("exit code %d (%s)", *last.ExitCode, last.Reason)
	}
	if len(r.Attempts) > 1 {
		text += fmt.Sprintf(", on attempt %d", last.Number)
	}
	return text
}

// AttemptsOf tells whether a failure was of a main container, and whether that container had other attempts.
func AttemptsOf(o *runner.Object, f *store.Failure) (main, retried bool) {
	for _, r := range o.Status.Replicas {
		if r.Name != f.Replica {
			continue
		}
		for i, a := range slices.Concat(r.Attempts, r.OtherAttempts) {
			if a.Container == f.Container {
				main, retried = i < len(r.Attempts), retried || a.Number != f.Attempt
			}
		}
	}
	return main, retried
}

func describeFailure(o *runner.Object, f *store.Failure) string {
	text := f.Replica
	main, retried := AttemptsOf(o, f)
	if !main {
		text += "'s container " + f.Container
	}
	text += fmt.Sprintf(" exited with code %d (%s)", f.ExitCode, f.Reason)
	if retried {
		text += fmt.Sprintf(" on attempt %d", f.Attempt)
	}
	return text
}
