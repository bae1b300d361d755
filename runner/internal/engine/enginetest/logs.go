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

// frames reads a stream to its end, and checks the rules that hold for any frames.
func (f *Fixture) frames(c engine.Container, stream engine.Stream, since time.Time) (all []frame) {
	f.Helper()
	last := since
	f.Must(f.Engine.Logs(f.Ctx, c.ID.Name(), stream, since, func(at time.Time, text []byte) error {
		if at.Before(last) {
			return fmt.Errorf("frame %q is stamped %v, before %v", text, at, last)
		}
		if strings.Contains(strings.TrimSuffix(string(text), "\n"), "\n") {
			return fmt.Errorf("frame %q has a newline inside", text)
		}
		all, last = append(all, frame{At: at, Text: string(text)}), at
		return nil
	}))
	return all
}

// AwaitOutput follows a container's stdout until it holds some text, and gives it so far.
func (f *Fixture) AwaitOutput(c engine.Container, text string) string {
	f.Helper()
	found := errors.New("found")
	var seen strings.Builder
	err := f.Engine.Logs(f.Ctx, c.ID.Name(), engine.Stdout, time.Time{}, func(_ time.Time, frame []byte) error {
		if seen.Write(frame); strings.Contains(seen.String(), text) {
			return found
		}
		return nil
	})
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
	c := f.Script(counting, "300")
	f.Launch(c)
	for _, stream := range []engine.Stream{engine.Stdout, engine.Stderr} {
		all := f.frames(c, stream, time.Time{})
		if len(all) < 300 {
			f.Fatalf("%s has %d frames for 300 lines", stream, len(all))
		}
		f.Equal("a second reading", f.frames(c, stream, time.Time{}), all)
		for _, cut := range []int{0, 1, 150, len(all) - 1} {
			first := slices.IndexFunc(all, func(fr frame) bool { return fr.At.Equal(all[cut].At) })
			f.Equal(fmt.Sprintf("%s since frame %d", stream, cut), f.frames(c, stream, all[cut].At), all[first:])
		}
		f.Equal("frames after the last", len(f.frames(c, stream, all[len(all)-1].At.Add(time.Nanosecond))), 0)
	}
}

func logsLongLines(f *Fixture) {
	c := f.Script(`s=0123456789; for i in $(seq 15); do s=$s$s; done; echo "$s"; echo short; printf %s "$s"`)
	long := strings.Repeat("0123456789", 1<<15)
	if got, want := f.Output(c), long+"\nshort\n"+long; got != want {
		f.Errorf("got %d bytes with %d newlines, want %d with 2", len(got), strings.Count(got, "\n"), len(want))
	}
}

func logsFollow(f *Fixture) {
	c := f.Script(`trap 'echo last; exit 0' TERM; echo first; ` + Idle)
	f.Launch(c)

	ctx, cancel := context.WithCancel(f.Ctx)
	defer cancel()
	err := f.Engine.Logs(ctx, c.ID.Name(), engine.Stdout, time.Time{}, func(time.Time, []byte) error {
		cancel()
		return nil
	})
	if err == nil {
		f.Error("a cancelled Logs returned nil, which says that the log is complete")
	}

	var seen string
	f.Must(f.Engine.Logs(f.Ctx, c.ID.Name(), engine.Stdout, time.Time{}, func(_ time.Time, frame []byte) error {
		if seen += string(frame); seen == "first\n" {
			return f.Engine.Stop(f.Ctx, c.ID.Name())
		}
		return nil
	}))
	f.Equal("the followed log", seen, "first\nlast\n")
}
