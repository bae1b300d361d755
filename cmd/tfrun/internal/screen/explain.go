package screen

import (
	"cmp"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/replay"
)

// Explain prints the timeline first, so that the answer is what stays on the screen.
func (s *Screen) Explain(r *replay.Report) {
	first, last := r.Span()
	layout := time.TimeOnly
	if last.Sub(first) >= 24*time.Hour {
		layout = time.DateTime
	}
	s.Printf("%s, from %s\n", s.Paint(Bold, oneLine(r.Kind+" "+r.Job)), oneLine(r.Origin))
	if !first.IsZero() {
		s.Printf("\n%s (UTC, from %s)\n", s.Paint(Bold, "Timeline"), first.UTC().Format(time.DateOnly))
	}
	entries := r.ByReplica()
	s.timeline("the job", entries[""], layout)
	for _, lane := range r.Replicas {
		s.timeline(lane.Name, entries[lane.Name], layout)
	}
	if len(r.Missing) > 0 {
		s.Printf("\n%s\n", s.Paint(Bold, "Missing:"))
		s.paragraphs(r.Missing)
	}

	s.Printf("\n%s %s", s.Paint(Bold, "Verdict:"), s.phase(r.Verdict))
	if r.VerdictSource == "" {
		s.Printf(". The job had not ended.\n")
	} else {
		s.Printf(". %s  %s\n", oneLine(r.Message), s.cite(r.VerdictSource, r.VerdictInferred))
	}
	s.paragraphs(r.Notes)
	s.explainFailure(r.FirstFailure, layout)
	if groups := r.GroupedConsequences(); len(groups) > 0 {
		var rows [][]string
		for _, g := range groups {
			rows = append(rows, []string{oneLine(g.Names), oneLine(g.What) + "  " + s.cite(g.Source, g.Inferred)})
		}
		s.Printf("\n%s\n", s.Paint(Bold, "What followed:"))
		s.table("  ", rows)
	}
}

func (s *Screen) timeline(name string, entries []replay.Entry, layout string) {
	if len(entries) > 0 {
		s.Printf("  %s\n", s.Paint(Bold, oneLine(name)))
	}
	for _, entry := range entries {
		what := oneLine(entry.What)
		if entry.Warning {
			what = s.Paint(Yellow, what)
		}
		s.Printf("    %s  %s  %s\n", entry.Time.UTC().Format(layout), what, s.cite(entry.Source, entry.Inferred))
	}
}

func (s *Screen) explainFailure(f *replay.Failure, layout string) {
	if f == nil {
		s.Printf("\nNo replica is known to have failed.\n")
		return
	}
	what := f.Replica + " " + f.What
	if !f.Time.IsZero() {
		what += ", at " + f.Time.UTC().Format(layout)
	}
	s.Printf("\n%s %s  %s\n", s.Paint(Red, "First failure:"), oneLine(what), s.cite(f.Source, f.Inferred))
	s.paragraphs(append([]string{f.Message}, f.Notes...))
	const mostTies = 5
	for _, tied := range f.TiedWith[:min(len(f.TiedWith), mostTies)] {
		s.Printf("  Tied: %s  %s\n", oneLine(tied.Replica+" "+tied.What), s.cite(tied.Source, tied.Inferred))
	}
	if len(f.LastLines) > 0 {
		s.Printf("  Its last lines:\n")
	}
	for _, line := range f.LastLines {
		s.Printf("  %s %s\n", s.Paint(Faint, "|"), Text(line))
	}
}

func (s *Screen) paragraphs(texts []string) {
	for _, text := range texts {
		if text = strings.TrimSpace(Text(text)); text != "" {
			s.Printf("  %s\n", indent(text, 2))
		}
	}
}

func (s *Screen) cite(source string, inferred bool) string {
	if source = cmp.Or(oneLine(source), "no source"); inferred {
		source = "inferred from " + source
	}
	return s.Paint(Faint, "["+source+"]")
}
