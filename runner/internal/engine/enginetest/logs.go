package enginetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

type frame struct {
	At   time.Time
	Text string
}

// Stdout is a sink for the whole of that stream.
func Stdout(emit func(frame []byte) error) engine.Sink {
	return engine.Sink{Stream: engine.Stdout, Emit: func(_ time.Time, frame []byte) error { return emit(frame) }}
}

// collect is a sink that keeps its frames, and checks the rules that hold for any.
func collect(all *[]frame, stream engine.Stream, since time.Time) engine.Sink {
	last := since
	return engine.Sink{Stream: stream, Since: since, Emit: func(at time.Time, text []byte) error {
		if at.Before(last) {
			return fmt.Errorf("frame %q is stamped %v, before %v", text, at, last)
		}
		if strings.Contains(strings.TrimSuffix(string(text), "\n"), "\n") {
			return fmt.Errorf("frame %q has a newline inside", text)
		}
		*all, last = append(*all, frame{At: at, Text: string(text)}), at
		return nil
	}}
}

// frames reads a stream to its end.
func (f *Fixture) frames(c engine.Container, stream engine.Stream, since time.Time) (all []frame) {
	f.Helper()
	f.Must(f.Engine.Logs(f.Ctx, c.ID.Name(), collect(&all, stream, since)))
	return all
}

// from gives the frames stamped at or after one of them.
func from(all []frame, i int) []frame {
	return all[slices.IndexFunc(all, func(fr frame) bool { return fr.At.Equal(all[i].At) }):]
}

// AwaitOutput follows a container's stdout until it holds some text, and gives it so far.
func (f *Fixture) AwaitOutput(c engine.Container, text string) string {
	f.Helper()
	found := errors.New("found")
	var seen strings.Builder
	err := f.Engine.Logs(f.Ctx, c.ID.Name(), Stdout(func(frame []byte) error {
		if seen.Write(frame); strings.Contains(seen.String(), text) {
			return found
		}
		return nil
	}))
	if !errors.Is(err, found) {
		f.Fatalf("Logs returned %v, not emit's error at %q; it gave %q", err, text, seen.String())
	}
	return seen.String()
}

const counting = `i=0; while [ $i -lt $1 ]; do echo "out $i"; echo "err $i" >&2; i=$((i+1)); done`

func logsAreExact(f *Fixture) {
	const lines = 5000
	c := f.Script(counting+`; printf '\n\ttab, \r return, é\nno newline'`, fmt.Sprint(lines))
	f.Launch(c)
	var stdout, stderr strings.Builder
	for i := range lines {
		fmt.Fprintf(&stdout, "out %d\n", i)
		fmt.Fprintf(&stderr, "err %d\n", i)
	}
	f.Equal("stdout", f.Log(c, engine.Stdout), stdout.String()+"\n\ttab, \r return, é\nno newline")
	f.Equal("stderr", f.Log(c, engine.Stderr), stderr.String())

	silent := f.Script("true")
	f.Equal("a silent stream", f.Output(silent), "")
}

func logsResume(f *Fixture) {
	const lines = 300
	c := f.Script(counting, fmt.Sprint(lines))
	f.Launch(c)
	both := func(outSince, errSince time.Time) (stdout, stderr []frame) {
		f.Must(f.Engine.Logs(f.Ctx, c.ID.Name(), collect(&stdout, engine.Stdout, outSince), collect(&stderr, engine.Stderr, errSince)))
		return stdout, stderr
	}
	stdout, stderr := both(time.Time{}, time.Time{})
	if len(stdout) < lines || len(stderr) < lines {
		f.Fatalf("the streams have %d and %d frames for %d lines each", len(stdout), len(stderr), lines)
	}
	f.Equal("stderr alone", f.frames(c, engine.Stderr, time.Time{}), stderr)
	// Each stream has a place of its own.
	for _, cut := range [][2]int{{0, 0}, {1, 150}, {150, 1}, {lines - 1, 0}, {lines - 1, lines - 1}} {
		gotOut, gotErr := both(stdout[cut[0]].At, stderr[cut[1]].At)
		f.Equal(fmt.Sprint("stdout, since the frames ", cut), gotOut, from(stdout, cut[0]))
		f.Equal(fmt.Sprint("stderr, since the frames ", cut), gotErr, from(stderr, cut[1]))
	}
	f.Equal("frames after the last", len(f.frames(c, engine.Stdout, stdout[len(stdout)-1].At.Add(time.Nanosecond))), 0)
}

func logsLongLines(f *Fixture) {
	c := f.Script(`s=0123456789; for i in $(seq 15); do s=$s$s; done; echo "$s"; echo short; printf %s "$s"`)
	long := strings.Repeat("0123456789", 1<<15)
	if got, want := f.Output(c), long+"\nshort\n"+long; got != want {
		f.Errorf("got %d bytes with %d newlines, want %d with 2", len(got), strings.Count(got, "\n"), len(want))
	}
}

func logsFollow(f *Fixture) {
	c := f.Script(`trap 'echo last; echo bye >&2; exit 0' TERM; echo first; ` + Idle)
	f.Launch(c)

	ctx, cancel := context.WithCancel(f.Ctx)
	defer cancel()
	err := f.Engine.Logs(ctx, c.ID.Name(), Stdout(func([]byte) error {
		cancel()
		return nil
	}))
	if err == nil {
		f.Error("a cancelled Logs returned nil, which says that the log is complete")
	}

	var seen string
	var stderr []frame
	f.Must(f.Engine.Logs(f.Ctx, c.ID.Name(), collect(&stderr, engine.Stderr, time.Time{}), Stdout(func(frame []byte) error {
		if seen += string(frame); seen == "first\n" {
			return f.Engine.Stop(f.Ctx, c.ID.Name())
		}
		return nil
	})))
	f.Equal("the followed log", seen, "first\nlast\n")
	// Where the signal goes to a process group, the shell first reports its sleep's end.
	if len(stderr) == 0 || !strings.HasSuffix(stderr[len(stderr)-1].Text, "bye\n") {
		f.Errorf("the followed stderr is %v", stderr)
	}
}
