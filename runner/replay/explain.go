// Package replay explains a training job's failure, from a cluster's dump or a
// local run, and turns a dump into a run on this machine.
package replay

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner"
	"github.com/tfrun/tfrun/runner/replay/internal/cause"
	"github.com/tfrun/tfrun/runner/replay/internal/dump"
	"github.com/tfrun/tfrun/runner/replay/internal/mask"
	"github.com/tfrun/tfrun/runner/replay/internal/page"
	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

type (
	// Report is the story of one job. Whatever looks like a credential is masked in it.
	Report = report.Report
	// Failure is a death, or the reason why a replica never started.
	Failure = report.Failure
	// Entry is one line of a timeline.
	Entry = report.Entry
)

// Incident is one job of a dump.
type Incident struct {
	Report *Report

	job    *dump.Case
	masker mask.Masker
}

// Open reads a dump, from stdin if the path is "-". With no job named, it takes the only one, or the only one that failed.
func Open(path string, stdin io.Reader, job string) (*Incident, error) {
	d, err := dump.Read(path, stdin)
	if err != nil {
		return nil, err
	}
	cases := d.Cases()
	c, err := choose(d, cases, job)
	if err != nil {
		return nil, err
	}
	in := &Incident{Report: cause.Explain(c), job: c}
	if len(cases) > 1 && job == "" {
		in.Report.Notes = append(in.Report.Notes, fmt.Sprintf("The dump has %d jobs, and this is the one that went wrong. --job picks another.", len(cases)))
	}
	in.findCredentials()
	in.Report.Finish(in.masker.All())
	return in, nil
}

// WriteHTML writes a report as one page that needs no other file.
func WriteHTML(w io.Writer, r *Report) error { return page.Write(w, r) }

func badInput(format string, args ...any) error {
	return runner.Errorf(runner.ExitBadInput, format, args...)
}

func choose(d *dump.Dump, cases []*dump.Case, name string) (*dump.Case, error) {
	if len(cases) == 0 {
		var unread string
		for _, problem := range d.Problems {
			unread += "\nIt lacks " + report.Plain(problem)
		}
		return nil, badInput("%s has no training job, and no pod of one.%s\nCollect them with `kubectl get tfjob,pods,events -n NAMESPACE -o yaml > dump.yaml` "+
			"(or pytorchjob, and so on), or with examples/collect.sh, which adds the logs", d.Name, unread)
	}
	var named, failed, troubled []*dump.Case
	var lines []string
	for _, c := range cases {
		verdict, warns := cause.Troubled(c)
		if name == c.Name || name == c.FullName() {
			named = append(named, c)
		}
		if verdict == report.Failed {
			failed = append(failed, c)
		} else if warns {
			troubled = append(troubled, c)
		}
		lines = append(lines, fmt.Sprintf("\n  %s (%s, verdict %s)", c.FullName(), c.JobKind(), verdict))
	}
	choices := [][]*dump.Case{failed, troubled, cases}
	if name != "" {
		choices = [][]*dump.Case{named}
	}
	if i := slices.IndexFunc(choices, func(list []*dump.Case) bool { return len(list) > 0 }); i < 0 {
		return nil, badInput("%s has no job %q; give --job one of these:%s", d.Name, name, strings.Join(lines, ""))
	} else if len(choices[i]) == 1 {
		return choices[i][0], nil
	}
	return nil, badInput("%s has %d jobs; pick one with --job NAMESPACE/NAME:%s", d.Name, len(cases), strings.Join(lines, ""))
}

func (in *Incident) findCredentials() {
	for _, role := range in.job.Roles() {
		in.masker.AddPod(&role.Template.Spec)
	}
	for _, pod := range in.job.Pods {
		in.masker.AddPod(&pod.Object.Spec)
	}
	for _, configMap := range in.job.Dump.ConfigMaps {
		for key, value := range configMap.Data {
			if configMap.Namespace == in.job.Namespace && !strings.Contains(strings.TrimSpace(value), "\n") {
				in.masker.AddVariable(key, value)
			}
		}
	}
	for _, value := range in.job.Dump.SecretValues {
		in.masker.Add(value)
	}
}
