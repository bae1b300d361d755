package screen

import (
	"fmt"

	"github.com/tfrun/tfrun/runner"
)

// palette has no red, which would look like an error.
var palette = []Style{"36", "33", "32", "35", "34", "96", "93", "92", "95", "94"}

// Logs prints containers' output.
type Logs struct {
	screen   *Screen
	prefixes map[string]string
	lines    *lines
	buffer   []byte
}

// NewLogs gives each source an aligned prefix. With no sources, the output is
// bare, and anywhere but on a terminal it is exactly what was stored.
func NewLogs(s *Screen, sources []string) *Logs {
	l := &Logs{screen: s, prefixes: map[string]string{}}
	longest := 0
	for _, source := range sources {
		longest = max(longest, len(source))
	}
	for i, source := range sources {
		l.prefixes[source] = s.Paint(palette[i%len(palette)], fmt.Sprintf("%-*s |", longest, source)) + " "
	}
	if len(sources) > 0 || s.terminal {
		l.lines = newLines(l.printLine)
	}
	return l
}

// Print takes the next piece of output.
func (l *Logs) Print(o runner.Output) {
	if l.lines == nil {
		_, _ = l.screen.Write(o.Text)
		return
	}
	l.lines.add(o)
}

// Close prints what was still waiting for its newline.
func (l *Logs) Close() {
	if l.lines != nil {
		l.lines.close()
	}
	l.screen.Flush()
}

func (l *Logs) printLine(source string, line []byte) {
	l.buffer = append(l.buffer[:0], l.prefixes[source]...)
	l.buffer = append(append(l.buffer, clean(line, l.screen.colour)...), '\n')
	_, _ = l.screen.Write(l.buffer)
}

// Tail keeps the last lines of some output.
type Tail struct {
	lines *lines
	kept  []string
}

// NewTail keeps count lines, each cut to a few rows of a screen.
func NewTail(count int) *Tail {
	const longest = 500
	t := &Tail{}
	t.lines = newLines(func(_ string, line []byte) {
		text := Text(string(line))
		if runes := []rune(text); len(runes) > longest {
			text = string(runes[:longest]) + " ..."
		}
		t.kept = append(t.kept, text)
		t.kept = t.kept[max(len(t.kept)-count, 0):]
	})
	return t
}

// Add takes the next piece of output.
func (t *Tail) Add(o runner.Output) { t.lines.add(o) }

// Lines ends the output, and gives what was kept.
func (t *Tail) Lines() []string {
	t.lines.close()
	return t.kept
}
