package screen

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner"
)

// Plan prints where each replica would run, what it would be given, and every note.
func (s *Screen) Plan(plan *runner.Plan) {
	verdict := s.Paint(Green, "fits")
	if !plan.Fits {
		verdict = s.Paint(Red, "can never fit")
	}
	s.Printf("%s %s/%s has %d replica(s), and %s.\n\n", plan.Kind, plan.Namespace, plan.Name, len(plan.Replicas), verdict)

	rows := [][]string{s.heading("REPLICA", "NODE", "REQUESTS")}
	for _, r := range plan.Replicas {
		var requests []string
		for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
			amount := r.Requests[name]
			requests = append(requests, fmt.Sprintf("%s=%s", name, &amount))
		}
		rows = append(rows, []string{r.Name, Text(cmp.Or(r.Node, "-")), cmp.Or(strings.Join(requests, " "), "-")})
	}
	s.table("", rows)
	s.plannedEnv(plan.Replicas)

	if len(plan.Notes) > 0 {
		s.Printf("\n%s\n", s.Paint(Bold, "Notes:"))
	}
	for _, n := range plan.Notes {
		label, margin := fmt.Sprintf("%-8s", n.Treatment), strings.Repeat(" ", 11)
		if n.Warning {
			label = s.Paint(Yellow, "warning ")
		}
		text := Text(n.Message)
		if n.Field != "" {
			text = Text(n.Field) + "\n" + text
		}
		s.Printf("  %s %s\n", label, indent(text, len(margin)))
	}
}

// plannedEnv says once what all replicas have alike.
func (s *Screen) plannedEnv(replicas []runner.PlannedReplica) {
	common := maps.Clone(replicas[0].Env)
	for _, r := range replicas {
		maps.DeleteFunc(common, func(name, value string) bool {
			own, set := r.Env[name]
			return !set || own != value
		})
	}
	var rows [][]string
	add := func(who string, env, except map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if _, said := except[name]; !said {
				rows, who = append(rows, []string{who, Text(name + "=" + env[name])}), ""
			}
		}
	}
	add("all", common, nil)
	for _, r := range replicas {
		add(r.Name, r.Env, common)
	}
	if len(rows) > 0 {
		s.Printf("\n%s\n", s.Paint(Bold, "Injected environment:"))
		s.table("  ", rows)
	}
}
