package logfile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func wholeText(t *testing.T, path string) string {
	t.Helper()
	var text bytes.Buffer
	for reader := NewReader(path); ; {
		frame, err := reader.Next()
		if err != nil {
			return text.String()
		}
		text.Write(frame.Text)
	}
}

func writeLines(b *Bounded, from, to int) {
	for i := from; i < to; i++ {
		b.Write(time.Unix(1767225600, int64(i)), fmt.Appendf(nil, "line %d %s\n", i, strings.Repeat("x", 1000)))
	}
}

func TestAnOverlongLogKeepsItsStartAndEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	b, err := AppendBounded(path, 10_000)
	if err != nil {
		t.Fatal(err)
	}
	writeLines(b, 0, 5000)
	if err := b.Close(); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("Close gives %v", err)
	}
	text := strings.ReplaceAll(wholeText(t, path), strings.Repeat("x", 1000), "")
	want := `(?s)^line 0 .*line 9 \n\[tfrun: this log has reached its limit[^\n]*\n\[tfrun: 3\.\d+MiB of output were dropped here\]\nline 39\d\d .*line 4999 \n$`
	if !regexp.MustCompile(want).MatchString(text) {
		t.Errorf("got %.400s", text)
	}

	// A new supervisor finds nothing to add.
	if b, err = AppendBounded(path, 10_000); err != nil {
		t.Fatal(err)
	}
	if last, count := b.Last(); last.Nanosecond() != 4999 || count != 1 {
		t.Errorf("it would resume at %v, after %d frames", last, count)
	}
}

func TestALogGoesOnAfterTheDiskRefused(t *testing.T) {
	blocker := filepath.Join(t.TempDir(), "dir")
	path := filepath.Join(blocker, "log")
	b, err := AppendBounded(path, 0)
	if err == nil {
		err = os.WriteFile(blocker, nil, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	writeLines(b, 0, 200)
	if err := os.Remove(blocker); err != nil {
		t.Fatal(err)
	}
	writeLines(b, 200, 300)
	if err := b.Close(); err == nil {
		t.Error("Close hides that output was lost")
	}
	if text := wholeText(t, path); !strings.HasPrefix(text, "[tfrun: output was dropped here: ") || strings.Count(text, "line 150 ")+strings.Count(text, "line 299 ") != 2 {
		t.Errorf("got %.200s", text)
	}
}

// Any output, cut into frames anywhere, reads back as it was; and any file reads without a panic.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("12 F a\n\n\r1 P \x00\xff"), uint8(3))
	f.Fuzz(func(t *testing.T, output []byte, size uint8) {
		path := filepath.Join(t.TempDir(), "log")
		b, err := AppendBounded(path, 0)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(output) {
			for frame := range slices.Chunk(line, int(size)+1) {
				b.Write(time.Unix(1767225600, 0), frame)
			}
		}
		if err := b.Close(); err != nil || wholeText(t, path) != string(output) {
			t.Errorf("got %q, %v", wholeText(t, path), err)
		}
		if err := os.WriteFile(path, output, 0o600); err != nil || len(wholeText(t, path)) > len(output) {
			t.Errorf("the file reads as %q, %v", wholeText(t, path), err)
		}
	})
}
