package docker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/google/go-cmp/cmp"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func describe(all *[]string) func(logFrame) error {
	return func(f logFrame) error {
		*all = append(*all, fmt.Sprintf("%s %d %s", f.stream, f.at.UnixNano(), f.text))
		return nil
	}
}

func TestTheFileHoldsWhatTheAPIGives(t *testing.T) {
	f := onShared(t)
	for _, terminal := range []bool{false, true} {
		c := f.Script(`echo plain; echo '{"log":"\n","stream":"stderr"} <é>' >&2; echo
			head -c 100000 /bin/busybox; head -c 40000 /dev/zero; printf '\r50%%\nno newline'`)
		c.TTY = terminal
		f.Launch(c)
		f.Wait(c)
		e := f.Engine.(*Engine)
		found, err := e.inspect(f.Ctx, c.ID.Name())
		f.Must(err)
		file := e.openJSONLog(found)
		if file == nil {
			t.Fatalf("%s was not opened", found.LogPath)
		}
		var fromFile, fromAPI []string
		f.Must(file.drain(f.Ctx, describe(&fromFile)))
		f.Must(file.file.Close())
		api := logReader{engine: e, id: found.ID, terminal: terminal}
		f.Must(api.request(f.Ctx, container.LogsOptions{}, describe(&fromAPI)))
		f.Equal("there are many frames", len(fromAPI) > 10, true)
		f.Equal("the file's frames", fromFile, fromAPI)
	}
}

func record(text string) string {
	quoted, _ := json.Marshal(text)
	return fmt.Sprintf(`{"log":%s,"stream":"stdout","time":"1970-01-01T00:00:00.000000007Z"}`+"\n", quoted)
}

func TestALogFileThatIsDamagedOrEmptied(t *testing.T) {
	path := filepath.Join(t.TempDir(), "id-json.log")
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	e := open(t, Endpoint{Host: "unix://" + path + ".sock"}, "")
	log := e.openJSONLog(container.InspectResponse{ContainerJSONBase: &container.ContainerJSONBase{ID: "id", LogPath: path}})
	defer log.file.Close()
	adds := func(content string, want ...string) {
		t.Helper()
		var got []string
		_, err := file.WriteString(content)
		if err == nil {
			err = log.drain(t.Context(), func(f logFrame) error { got = append(got, string(f.text)); return nil })
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("after %.80q: %v\n%s", content, err, diff)
		}
	}
	adds(record("one\n")+record("two\n")[:12], "one\n")
	adds(record("two\n")[12:], "two\n")
	adds(record("cut by a full disk\n")[:20]+record("three\n"), "three\n")
	adds(strings.Repeat("\x00", 2*maxFrame)+"\n"+record("four\n"), "four\n")
	adds(strings.Replace(record("five\n"), `"time"`, `"attrs":{"log":"tag"},"time"`, 1), "five\n")
	adds(record("emptied before its end\n")[:20])
	if err := file.Truncate(0); err != nil {
		t.Fatal(err)
	}
	adds(record("six\n"), "six\n")
}

func FuzzJSONLog(f *testing.F) {
	f.Add("plain\n")
	f.Add(`a\n","stream":"stderr","time":"{"log":"` + "\x00\xff\n")
	f.Fuzz(func(t *testing.T, text string) {
		var log jsonLog
		log.parse([]byte(text))
		want := logFrame{engine.Stdout, time.Unix(0, 7), []byte(string([]rune(text)))}
		if got, ok := log.parse([]byte(record(text))); !ok || got.stream != want.stream || !got.at.Equal(want.at) || !bytes.Equal(got.text, want.text) {
			t.Errorf("%s reads as %v, %t", record(text), got, ok)
		}
	})
}
