// Package screen draws what tfrun shows to people. Whatever came from a
// manifest or a container passes through Text, so it can't command a terminal.
package screen

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/term"
)

// Screen is a buffered output, safe for concurrent use. Errors in writing are
// dropped: a reader that has left must not change a command's result.
type Screen struct {
	mu       sync.Mutex
	file     *os.File
	writer   *bufio.Writer
	terminal bool
	colour   bool
	// drawn is the last line, if it is one of Progress.
	drawn string
}

// New uses colour only on a terminal, and not under NO_COLOR.
func New(file *os.File) *Screen {
	terminal := term.IsTerminal(int(file.Fd()))
	return &Screen{
		file:     file,
		writer:   bufio.NewWriterSize(file, 64<<10),
		terminal: terminal,
		colour:   terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}
}

// File is the unbuffered output, for another program to use.
func (s *Screen) File() *os.File { return s.file }

// Write keeps p whole where it can, so that two screens on one file don't cut each other's lines.
func (s *Screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	if len(p) > s.writer.Available() {
		_ = s.writer.Flush()
	}
	_, _ = s.writer.Write(p)
	return len(p), nil
}

// Progress shows a line on a colour terminal until the next output replaces it.
func (s *Screen) Progress(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.colour || line == s.drawn {
		return
	}
	if s.erase(); line != "" {
		// With wrapping off, a long line stays one that can be erased.
		_, _ = s.writer.WriteString("\x1b[?7l" + line + "\x1b[?7h")
		s.drawn = line
	}
	_ = s.writer.Flush()
}

func (s *Screen) erase() {
	if s.drawn != "" {
		_, _ = s.writer.WriteString("\r\x1b[K")
		s.drawn = ""
	}
}

// Printf writes to the buffer.
func (s *Screen) Printf(format string, args ...any) { _, _ = fmt.Fprintf(s, format, args...) }

// Flush shows what has been written.
func (s *Screen) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.writer.Flush()
}

// Say shows a line of tfrun's own at once.
func (s *Screen) Say(format string, args ...any) {
	s.say(Faint, "tfrun:", fmt.Sprintf(format, args...))
}

func (s *Screen) say(style Style, label, message string) {
	s.Printf("%s %s\n", s.Paint(style, label), indent(Text(message), len(label)+1))
	s.Flush()
}

// Style is an ANSI rendition.
type Style string

// The styles.
const (
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "1;31"
	Green  Style = "1;32"
	Yellow Style = "1;33"
)

const reset = "\x1b[0m"

// Paint styles text, where the screen has colour.
func (s *Screen) Paint(style Style, text string) string {
	if !s.colour || style == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + reset
}

// table prints rows in aligned columns, after a margin. Cells may be painted.
func (s *Screen) table(margin string, rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if i < len(row)-1 {
				widths[i] = max(widths[i], width(cell))
			}
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", max(widths[i]-width(cell), 0)+2))
		}
		s.Printf("%s%s\n", margin, strings.TrimRight(line.String(), " "))
	}
}

func width(cell string) int { return utf8.RuneCountInString(Text(cell)) }

// indent moves every line but the first to the right.
func indent(text string, by int) string {
	return strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", by))
}

func duration(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", max(d, 0).Seconds())
	case d < time.Hour:
		return d.Round(time.Second).String()
	case d < 48*time.Hour:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
	return fmt.Sprintf("%dd", int(d.Hours()/24))
}

// bar draws a share of a whole.
func (s *Screen) bar(part, whole int64) string {
	const length = 20
	filled := 0
	if whole > 0 {
		filled = int(math.Ceil(length * min(float64(part)/float64(whole), 1)))
	}
	return "[" + s.Paint(Green, strings.Repeat("#", filled)) + s.Paint(Faint, strings.Repeat(".", length-filled)) + "]"
}
