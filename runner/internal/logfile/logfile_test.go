package logfile

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func appendTexts(t failer, path string, stamp int64, texts ...string) {
	t.Helper()
	w, err := Append(path)
	must(t, err)
	for _, text := range texts {
		must(t, w.Write(time.Unix(0, stamp), []byte(text)))
	}
	must(t, w.Close())
}

func readTexts(t failer, r *Reader) (texts []string) {
	t.Helper()
	for {
		frame, err := r.Next()
		if errors.Is(err, io.EOF) {
			return texts
		}
		must(t, err)
		texts = append(texts, string(frame.Text))
	}
}

func wantTexts(t failer, r *Reader, want ...string) {
	t.Helper()
	if got := readTexts(t, r); !slices.Equal(got, want) {
		t.Fatalf("read %.40q, want %.40q", got, want)
	}
}

func TestFormat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new/dir/log")
	appendTexts(t, path, 42, "line\n", "\n", "", "part")
	data, err := os.ReadFile(path)
	if want := "42 F line\n42 F \n42 P part\n"; string(data) != want {
		t.Errorf("the file has %q (%v), want %q", data, err, want)
	}
	if frame, err := NewReader(path).Next(); err != nil || frame.Time.UnixNano() != 42 {
		t.Errorf("Next = %v, %v", frame, err)
	}
}

// A file cut at any byte, and resumed from where Last says, ends up as if never cut.
func TestResumeAfterAnyCut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	rapid.Check(t, func(t *rapid.T) {
		var frames []Frame
		var want []string
		at := time.Unix(1, 0)
		for range rapid.IntRange(1, 20).Draw(t, "frames") {
			text := bytes.ReplaceAll(rapid.SliceOfN(rapid.Byte(), 1, 30).Draw(t, "text"), []byte("\n"), []byte(" "))
			if rapid.Bool().Draw(t, "whole line") {
				text = append(text, '\n')
			}
			at = at.Add(time.Duration(rapid.IntRange(0, 1).Draw(t, "step")))
			frames, want = append(frames, Frame{Time: at, Text: text}), append(want, string(text))
		}
		resume := func() {
			w, err := Append(path)
			must(t, err)
			last, count := w.Last()
			first := slices.IndexFunc(frames, func(f Frame) bool { return !f.Time.Before(last) })
			for _, frame := range frames[first+count:] {
				must(t, w.Write(frame.Time, frame.Text))
			}
			must(t, w.Close())
		}
		must(t, os.RemoveAll(path))
		resume()
		info, err := os.Stat(path)
		must(t, err)
		must(t, os.Truncate(path, rapid.Int64Range(0, info.Size()).Draw(t, "cut")))
		resume()
		wantTexts(t, NewReader(path), want...)
	})
}

func TestLongFramesAreSplit(t *testing.T) {
	path, full := fileWith(t, ""), strings.Repeat("x", MaxFrame)
	appendTexts(t, path, time.Now().UnixNano(), "a\n", full+full+"\n", full[1:]+"\n", full+"y")
	wantTexts(t, NewReader(path), "a\n", full, full, "\n", full[1:]+"\n", full, "y")
}

func TestFramesArriveUnasked(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	r := NewReader(path)
	wantTexts(t, r)
	w, err := Append(path)
	must(t, err)
	for _, text := range []string{"first\n", "second\n"} {
		must(t, w.Write(time.Now(), []byte(text)))
		var got []string
		for deadline := time.Now().Add(time.Minute); got == nil && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			got = readTexts(t, r)
		}
		if !slices.Equal(got, []string{text}) {
			t.Fatalf("read %q, want %q", got, text)
		}
	}
	must(t, w.Close())
}

func TestSilenceLeavesNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	appendTexts(t, path, 1)
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("Stat = %v", err)
	}
}

func TestWriteErrorsLast(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	w, err := Append(path)
	must(t, err)
	must(t, os.Mkdir(path, 0o700))
	first := w.Write(time.Now(), make([]byte, flushSize))
	must(t, os.Remove(path))
	if later, closing := w.Write(time.Now(), []byte("x")), w.Close(); first == nil || later == nil || closing == nil {
		t.Errorf("errors: %v, %v, %v", first, later, closing)
	}
}

func TestReaderSeesAnUnfinishedRecordReplaced(t *testing.T) {
	path := fileWith(t, "1 F first\n2 F cut sh")
	r := NewReader(path)
	_, err := r.Next()
	must(t, err)
	appendTexts(t, path, 3, "a different line\n")
	wantTexts(t, r, "a different line\n")
}

func TestRubbishIsSkipped(t *testing.T) {
	path := fileWith(t, "1 F a\n\nwords\n2\n2 F\n2 apples\n"+strings.Repeat("\x00", 5*MaxFrame)+"\n3 F b\n")
	wantTexts(t, NewReader(path), "a\n", "b\n")
}

func TestAppendDropsARubbishTail(t *testing.T) {
	for _, size := range []int{1, MaxFrame, 5 * MaxFrame} {
		path := fileWith(t, "1 F a\n"+strings.Repeat("\x00", size))
		r := NewReader(path)
		wantTexts(t, r, "a\n")
		appendTexts(t, path, 2, "b\n")
		wantTexts(t, NewReader(path), "a\n", "b\n")
		wantTexts(t, r, "b\n")
	}
}

func TestTailReader(t *testing.T) {
	path := fileWith(t, "1 F old\n2 F text like 9 F a record\n3 F new\n")
	wantTexts(t, NewTailReader(path, 1000), "old\n", "text like 9 F a record\n", "new\n")
	wantTexts(t, NewTailReader(path, int64(len("9 F a record\n3 F new\n"))), "new\n")
	wantTexts(t, NewTailReader(path, int64(len("3 F new\n"))), "new\n")
	wantTexts(t, NewTailReader(path+".missing", 10))

	// It starts within a record that is still being written.
	path = fileWith(t, "1 F text like 9 F a rec")
	r := NewTailReader(path, int64(len("9 F a rec")))
	must(t, os.WriteFile(path, []byte("1 F text like 9 F a record\n2 F new\n"), 0o600))
	wantTexts(t, r, "new\n")
}
