// Package page draws a report as one HTML file.
package page

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/replay/internal/report"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

type view struct {
	*report.Report
	Policy string
	Style  template.CSS
	Script template.JS

	Date  string
	Ticks []tick
	Lanes []lane
	// FailedAt and EndedAt are places on the axis, or empty.
	FailedAt, EndedAt string
	JobEntries        []report.Entry
	Groups            []report.Group
}

type tick struct{ X, Label string }

type lane struct {
	*report.Lane
	First   bool
	Outcome string
	State   report.State
	Bars    []bar
	// Marks are the places of its warnings.
	Marks   []tick
	Entries []report.Entry
}

type bar struct {
	*report.Attempt
	X, Width string
	First    bool
}

// Write allows the page its own style and script, by their hashes, and nothing else.
func Write(w io.Writer, r *report.Report) error {
	layout, err := template.New("page").Funcs(template.FuncMap{
		"clock": clock,
		"join":  strings.Join,
	}).Parse(markup)
	if err != nil {
		return err
	}
	v := view{
		Report: r, Style: template.CSS(style), Script: template.JS(script), Groups: r.GroupedConsequences(),
		Policy: fmt.Sprintf("default-src 'none'; style-src '%s'; script-src '%s'; base-uri 'none'; form-action 'none'", hash(style), hash(script)),
	}
	v.draw()
	return layout.Execute(w, v)
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.TimeOnly)
}

// axis maps times to shares of a lane's width.
type axis struct {
	start time.Time
	span  time.Duration
}

func (x axis) share(t time.Time) float64 {
	return min(max(100*t.Sub(x.start).Seconds()/x.span.Seconds(), 0), 100)
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", share) }

func (x axis) ticks() (ticks []tick) {
	const most, day = 8, 24 * time.Hour
	step, format := (x.span/most/day+1)*day, "Jan 2"
	for _, seconds := range []time.Duration{1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200} {
		if x.span/(seconds*time.Second) < most {
			step, format = seconds*time.Second, time.TimeOnly
			break
		}
	}
	for t := x.start.Truncate(step); x.share(t) < 94; t = t.Add(step) {
		if !t.Before(x.start) {
			ticks = append(ticks, tick{percent(x.share(t)), t.UTC().Format(format)})
		}
	}
	return ticks
}

func (v *view) draw() {
	const longest = 100 * 365 * 24 * time.Hour
	first, last := v.Span()
	// The margin on the right leaves room for what still runs.
	x := axis{first, max(min(last.Sub(first), longest), time.Second) / 20 * 21}
	if !first.IsZero() {
		v.Date, v.Ticks = first.UTC().Format(time.DateOnly), x.ticks()
	}
	if f := v.FirstFailure; f != nil && !f.Time.IsZero() {
		v.FailedAt = percent(x.share(f.Time))
	}
	if !v.Ended.IsZero() {
		v.EndedAt = percent(x.share(v.Ended))
	}
	entries := v.ByReplica()
	v.JobEntries = entries[""]
	for _, replica := range v.Replicas {
		l := lane{Lane: replica, Entries: entries[replica.Name], Outcome: "never started"}
		l.First = v.FirstFailure != nil && v.FirstFailure.Replica == replica.Name
		if a := replica.Final(); a != nil {
			l.State, l.Outcome = a.State, outcome(a)
		} else if l.First {
			l.State, l.Outcome = report.StateFailed, v.FirstFailure.Reason
		}
		for _, a := range replica.Attempts {
			const thinnest = 0.6
			from := x.share(cmp.Or(a.StartedAt, a.FinishedAt, first))
			to := x.share(cmp.Or(a.FinishedAt, a.StartedAt))
			if a.State == report.StateRunning {
				to = 100
			}
			l.Bars = append(l.Bars, bar{a, percent(from), percent(max(to-from, thinnest)), v.FailedFirst(replica, a)})
		}
		for _, entry := range l.Entries {
			if entry.Warning {
				l.Marks = append(l.Marks, tick{percent(x.share(entry.Time)), entry.What})
			}
		}
		v.Lanes = append(v.Lanes, l)
	}
}

func outcome(a *report.Attempt) string {
	switch {
	case a.State != report.StateFailed:
		return strings.ToLower(string(a.State))
	case a.LastWords().LostPeer:
		return "lost a peer"
	case a.Reason == "Error" && a.ExitCode != nil:
		return fmt.Sprintf("exit %d", *a.ExitCode)
	}
	return a.Reason
}
