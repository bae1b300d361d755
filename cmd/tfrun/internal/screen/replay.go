package screen

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tfrun/tfrun/runner/replay"
)

// Comparison is the last screen of a replay. Next is the command to type next, if there is one.
func (s *Screen) Comparison(c *replay.Comparison, next string) {
	rows := [][]string{s.heading("", "CLUSTER", "LOCAL"), {"Verdict", s.phase(c.Cluster.Verdict), s.phase(c.Local.Verdict)}}
	there, here := failureCells(c.Cluster.FirstFailure), failureCells(c.Local.FirstFailure)
	for i, name := range []string{"First failure", "  reason", "  exit code", "  last line"} {
		if there[i] != "-" || here[i] != "-" || i == 0 {
			rows = append(rows, []string{name, there[i], here[i]})
		}
	}
	s.Printf("\n")
	s.table("", append(rows, replicaRows(c)...))
	if len(c.Faults) > 0 {
		s.Printf("\n%s %s\n", s.Paint(Bold, "Injected:"), oneLine(strings.Join(c.Faults, "  ")))
	}
	style := map[string]Style{replay.Reproduced: Green, replay.Simulated: Yellow, replay.Different: Red}[c.Result]
	s.Printf("\n%s %s\n", s.Paint(Bold, "Result:"), s.Paint(style, c.Result))
	s.paragraphs(c.Notes)
	if next != "" {
		s.Printf("\n%s %s\n", s.Paint(Bold, "Next:"), Text(next))
	}
}

func failureCells(f *replay.Failure) [4]string {
	cells := [4]string{"-", "-", "-", "-"}
	if f == nil {
		return cells
	}
	cells[0], cells[1] = oneLine(f.Replica), oneLine(f.Reason)
	if len(f.TiedWith) > 0 {
		cells[0] += " (tied with " + strconv.Itoa(len(f.TiedWith)) + " more)"
	}
	if f.ExitCode != nil {
		cells[2] = strconv.Itoa(*f.ExitCode)
	}
	if n := len(f.LastLines); n > 0 {
		const widest = 48
		line := []rune(oneLine(f.LastLines[n-1]))
		if cells[3] = string(line); len(line) > widest {
			cells[3] = string(line[:widest-3]) + "..."
		}
	}
	return cells
}

// replicaRows has a row for each set of replicas that ended alike on both sides.
func replicaRows(c *replay.Comparison) (rows [][]string) {
	all := maps.Clone(c.Cluster.Replicas)
	maps.Copy(all, c.Local.Replicas)
	var order [][2]string
	alike := map[[2]string][]string{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		ends := [2]string{cmp.Or(oneLine(c.Cluster.Replicas[name]), "-"), cmp.Or(oneLine(c.Local.Replicas[name]), "-")}
		if alike[ends] = append(alike[ends], oneLine(name)); len(alike[ends]) == 1 {
			order = append(order, ends)
		}
	}
	for _, ends := range order {
		names := alike[ends]
		if len(names) > 3 {
			names = []string{names[0] + " and " + strconv.Itoa(len(names)-1) + " more"}
		}
		for _, name := range names {
			rows = append(rows, []string{name, ends[0], ends[1]})
		}
	}
	return rows
}
