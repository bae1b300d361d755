package screen

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/scheduler"
)

// Nodes prints how full each node is, and then who has what.
func (s *Screen) Nodes(nodes []runner.Node) {
	usage := [][]string{s.heading("NODE", "RESOURCE", "USED", "FREE", "CAPACITY")}
	cards := [][]string{s.heading("NODE", "GPU", "MODEL", "HOLDER")}
	holders := [][]string{s.heading("NODE", "HELD BY")}
	for _, n := range nodes {
		name := Text(n.Name)
		if !n.Ready {
			usage = append(usage, []string{name, s.Paint(Red, "down")})
		}
		for _, resource := range slices.Sorted(maps.Keys(n.Usage.Capacity)) {
			capacity, free := n.Usage.Capacity[resource], n.Usage.Free[resource]
			usage = append(usage, []string{
				name, Text(resource), s.bar(capacity-free, capacity), scheduler.Format(resource, free), scheduler.Format(resource, capacity),
			})
			name = ""
		}
		for _, card := range n.GPUs {
			cards = append(cards, []string{Text(n.Name), oneLine(card.UUID), oneLine(card.Name), cmp.Or(oneLine(card.Holder), s.Paint(Green, "free"))})
		}
		if len(n.Holders) > 0 {
			holders = append(holders, []string{Text(n.Name), oneLine(strings.Join(n.Holders, ", "))})
		}
	}
	s.table("", usage)
	for _, rows := range [][][]string{cards, holders} {
		if len(rows) > 1 {
			s.Printf("\n")
			s.table("", rows)
		}
	}
}

// Checks prints what `tfrun doctor` found.
func (s *Screen) Checks(checks []runner.Check) {
	styles := map[string]Style{runner.CheckOK: Green, runner.CheckWarning: Yellow, runner.CheckFailed: Red}
	longest := 0
	for _, c := range checks {
		longest = max(longest, width(c.Name))
	}
	for _, c := range checks {
		head := fmt.Sprintf("%s  %-*s  ", s.Paint(styles[c.Status], fmt.Sprintf("%-7s", c.Status)), longest, Text(c.Name))
		s.Printf("%s%s\n", head, indent(Text(c.Message), width(head)))
	}
}
