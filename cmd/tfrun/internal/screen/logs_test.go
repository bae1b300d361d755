package screen

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tfrun/tfrun/runner"
)

// printed shows pieces of worker-0's output, a second apart.
func printed(terminal bool, sources []string, pieces ...string) string {
	var out bytes.Buffer
	logs := NewLogs(&Screen{writer: bufio.NewWriter(&out), terminal: terminal, colour: terminal}, sources)
	for i, piece := range pieces {
		logs.Print(runner.Output{Source: "worker-0", Time: time.Unix(int64(i+1), 0), Text: []byte(piece)})
	}
	logs.Close()
	return out.String()
}

func TestLinesInAPipe(t *testing.T) {
	for want, pieces := range map[string][]string{
		"a long line":      {"a lo", "ng line\n"},
		"no newline":       {"no newline"},
		"a||b":             {"a\n", "\n", "b\n"},
		"windows":          {"windows\r\n"},
		"100%":             {"\r1%\r50%\r100%\n"},
		"1%|done":          {"\r1%", "\r2%", "\rdone\n"},
		"1%|2%":            {"1%\r", "2%\r", "\n"},
		"red title\ttab":   {"\x1b[31mred\x1b[0m \x1b]0;evil\atitle\x1b[2J\b\u009b\ttab\n"},
		"caf\u00e9 \ufffd": {"caf\xc3", "\xa9 \xff\n"},
	} {
		want = "worker-0  | " + strings.ReplaceAll(want, "|", "\nworker-0  | ") + "\n"
		if got := printed(false, []string{"worker-0", "worker-10"}, pieces...); got != want {
			t.Errorf("%q gives %q, want %q", pieces, got, want)
		}
	}
}

func TestATerminalGetsColoursAndNoOtherCommand(t *testing.T) {
	if got, want := printed(true, nil, "\x1b[2J\x1b[31mred\x1b]52;c;eA==\a\n"), "\x1b[31mred\x1b[0m\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBareOutputInAPipeIsExact(t *testing.T) {
	pieces := []string{"\x1b[31m\r\x00", "\xff\n", "end"}
	if got := printed(false, nil, pieces...); got != strings.Join(pieces, "") {
		t.Errorf("got %q", got)
	}
}

func TestAnEndlessLineIsCut(t *testing.T) {
	piece := strings.Repeat("x", maxLine/4)
	got := printed(false, []string{"worker-0"}, slices.Repeat([]string{piece}, 9)...)
	if strings.Count(got, "\n") != 3 || strings.Count(got, "x") != 9*len(piece) {
		t.Errorf("%d lines of %d bytes", strings.Count(got, "\n"), len(got))
	}
}

// Whatever a replica prints, each line of a pipe has its prefix and is plain text.
func FuzzLogs(f *testing.F) {
	f.Add("a\rb\x1b[1m\n\x1b]0;t\a\xc2\x9b\x1b\x1b[0m[2J\r", uint8(2))
	f.Fuzz(func(t *testing.T, output string, size uint8) {
		var pieces []string
		for line := range strings.Lines(output) {
			for piece := range slices.Chunk([]byte(line), int(size)+1) {
				pieces = append(pieces, string(piece))
			}
		}
		for line := range strings.Lines(printed(false, []string{"worker-0"}, pieces...)) {
			isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' }
			if !strings.HasPrefix(line, "worker-0 | ") || !utf8.ValidString(line) || strings.ContainsFunc(line, isControl) {
				t.Errorf("printed %q", line)
			}
		}
	})
}
