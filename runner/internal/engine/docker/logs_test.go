package docker

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/docker/docker/pkg/stdcopy"
	"github.com/google/go-cmp/cmp"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
)

func TestTerminalLog(t *testing.T) {
	f := onShared(t)
	c := f.Script(`echo first; head -c 40000 /dev/zero | tr '\0' x; echo >&2; printf 'no newline'`)
	c.TTY = true
	f.Launch(c)
	f.Equal("stdout", f.Log(c, engine.Stdout), "first\r\n"+strings.Repeat("x", 40000)+"\r\nno newline")
	f.Equal("stderr", f.Log(c, engine.Stderr), "")
}

// logged is a frame in a daemon's log.
type logged struct {
	kind   stdcopy.StdType
	second int64
	text   string
}

func send(w io.Writer, entries []logged) {
	for _, e := range entries {
		fmt.Fprintf(stdcopy.NewStdWriter(w, e.kind), "%s %s", time.Unix(e.second, 0).UTC().Format(time.RFC3339Nano), e.text)
	}
}

// A real daemon can't be made to drop a follower at a chosen line, or to set its clock back.
func TestAFollowerThatEndsEarly(t *testing.T) {
	log := []logged{
		{stdcopy.Stderr, 11, "warning\n"},
		{stdcopy.Stdout, 10, "piece"}, {stdcopy.Stdout, 10, "piece"}, {stdcopy.Stdout, 10, "\n"},
		{stdcopy.Stdout, 13, "again\n"},
		{stdcopy.Stderr, 12, "again\n"},
		{stdcopy.Stdout, 5, "the clock was set back\n"},
		{stdcopy.Stdout, 14, "again\n"},
	}
	for followed := range len(log) + 1 {
		exited, rereads := false, 0
		daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case !strings.HasSuffix(r.URL.Path, "/logs"):
				state := map[bool]string{false: `"Status": "running", "Running": true`, true: `"Status": "exited"`}[exited]
				fmt.Fprintf(w, `{"Id": "id", "Config": {}, "HostConfig": {}, "State": {%s}}`, state)
			case r.FormValue("follow") != "":
				exited = true
				send(w, log[:followed])
			case r.FormValue("tail") == "1":
				send(w, log[len(log)-1:])
			default:
				rereads++
				send(w, log)
			}
		}))
		got := map[engine.Stream]string{}
		sink := func(stream engine.Stream) engine.Sink {
			return engine.Sink{Stream: stream, Emit: func(at time.Time, frame []byte) error {
				got[stream] += fmt.Sprintf("<%d>%s", at.Unix(), frame)
				return nil
			}}
		}
		e := open(t, Endpoint{Host: "tcp://" + daemon.Listener.Addr().String()}, "")
		err := e.Logs(t.Context(), "name", sink(engine.Stdout), sink(engine.Stderr))
		daemon.Close()
		want := map[engine.Stream]string{
			engine.Stdout: "<10>piece<10>piece<10>\n<13>again\n<13>the clock was set back\n<14>again\n",
			engine.Stderr: "<11>warning\n<12>again\n",
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" || (rereads == 0) != (followed == len(log)) {
			t.Errorf("after %d frames: %v, with %d more readings\n%s", followed, err, rereads, diff)
		}
	}
}

// Podman's stamps are whole seconds, so only their count tells which lines a follower has missed.
func TestPodmansFollowerIsNotTrusted(t *testing.T) {
	log := []logged{{stdcopy.Stdout, 10, "a\n"}, {stdcopy.Stdout, 10, "b\n"}, {stdcopy.Stdout, 10, "c\n"}, {stdcopy.Stdout, 11, "d\n"}}
	running, exit := context.WithCancel(t.Context())
	defer exit()
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/wait"):
			<-running.Done()
			fmt.Fprint(w, `{"StatusCode": 0}`)
		case !strings.HasSuffix(r.URL.Path, "/logs"):
			state := map[bool]string{true: `"Status": "running", "Running": true`, false: `"Status": "exited"`}[running.Err() == nil]
			fmt.Fprintf(w, `{"Id": "id", "Config": {}, "HostConfig": {"Runtime": "oci"}, "State": {%s}}`, state)
		case r.FormValue("follow") != "":
			exit()
			send(w, []logged{log[0], log[2], log[3]})
		case running.Err() == nil:
			send(w, log[:2])
		default:
			send(w, log)
		}
	}))
	defer daemon.Close()
	got := ""
	e := open(t, Endpoint{Host: "tcp://" + daemon.Listener.Addr().String()}, "")
	err := e.Logs(t.Context(), "name", enginetest.Stdout(func(frame []byte) error {
		got += string(frame)
		exit() // only once a line of the running container has been shown
		return nil
	}))
	if want := "a\nb\nc\nd\n"; got != want || err != nil {
		t.Errorf("the log is %q (%v), and should be %q", got, err, want)
	}
}

// FuzzLogFrames checks that frames don't depend on how an answer arrives, and that a broken one gives no part of a frame.
func FuzzLogFrames(f *testing.F) {
	var seed bytes.Buffer
	send(&seed, []logged{{stdcopy.Stdout, 1, "a\n"}, {stdcopy.Stderr, 2, "b"}, {stdcopy.Systemerr, 3, "c"}})
	f.Add(seed.Bytes(), false, uint16(40))
	f.Add([]byte("2026-01-01T00:00:00Z a\r\n2026-01-01T00:00:01Z b2026-01-01T00:00:01Z c"), true, uint16(46))
	f.Fuzz(func(t *testing.T, answer []byte, terminal bool, cut uint16) {
		read := func(body io.Reader) (frames []string) {
			for frame, err := range logFrames(body, terminal) {
				if err == nil {
					frames = append(frames, fmt.Sprintf("%v %d %s", frame.stream, frame.at.UnixNano(), frame.text))
				}
			}
			return frames
		}
		whole := read(bytes.NewReader(answer))
		if diff := cmp.Diff(whole, read(iotest.OneByteReader(bytes.NewReader(answer)))); diff != "" {
			t.Errorf("byte by byte:\n%s", diff)
		}
		broken := read(io.MultiReader(io.LimitReader(bytes.NewReader(answer), int64(cut)), iotest.ErrReader(io.ErrUnexpectedEOF)))
		if len(broken) > len(whole) || !slices.Equal(broken, whole[:len(broken)]) {
			t.Errorf("a broken answer gave %q, and the whole one %q", broken, whole)
		}
	})
}
