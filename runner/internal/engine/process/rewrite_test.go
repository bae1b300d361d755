package process

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func rewriterTo(data string) *rewriter {
	return &rewriter{mounts: mountsOf(engine.Container{Mounts: []engine.Mount{
		{Path: "/data/", HostPath: data},
		{Path: "/data/deep", HostPath: "/other", SubPath: "part"},
	}}, "/state")}
}

func TestRewriteValues(t *testing.T) {
	for value, want := range map[string]string{
		"/data":                        "/my data",
		"/data/a b":                    "/my data/a b",
		"/data/data":                   "/my data/data",
		"/data/deep/x":                 "/other/part/x",
		"/data/deeper":                 "/my data/deeper",
		"--in=/data/x":                 "--in=/my data/x",
		"/data/a,/data/b":              "/my data/a,/my data/b",
		"/usr/lib:/data:/data/deep":    "/usr/lib:/my data:/other/part",
		"file:///data/x":               "file:///my data/x",
		`{"in":"/data", "o": "/data"}`: `{"in":"/my data", "o": "/my data"}`,
		"open('/data/x')":              "open('/my data/x')",

		"/database": "", "/data.bak": "", "/data set": "", "/srv/data": "", "./data": "", "see /data": "",
		"gs://data/x": "", "http://host:80/data": "", "host:/data": "", `base + "/data"`: "",
	} {
		if want == "" {
			want = value
		}
		if got := rewriterTo("/my data").text("field", value, false); got != want {
			t.Errorf("%s became %s, want %s", value, got, want)
		}
	}
}

// The shell itself says what a rewritten script means.
func TestRewriteScripts(t *testing.T) {
	for _, dir := range []string{"/plain", "/my  data", "/it's \"$HOME\" `x` \\ * é\n;"} {
		for script, want := range map[string]string{
			`printf %s /data/x`:                            dir + "/x",
			`printf %s "/data" '/data/x';`:                 dir + dir + "/x",
			`printf %s "it's /data"`:                       "it's " + dir,
			`X=/data; printf %s "$X" --in=/data/x`:         dir + "--in=" + dir + "/x",
			`printf %s "$(printf %s /data)" "${U:-/data}"`: dir + dir,
			"# don't read /data\nprintf %s /data":          dir,
			`X=/x; printf %s "$X"/data $X/data ${X}/data`:  "/x/data/x/data/x/data",
			`X=/x; printf %s $X:/data host:/data /data2`:   "/x:" + dir + "host:/data/data2",
		} {
			r := rewriterTo(dir)
			args := r.commandLine([]string{"/bin/sh", "-ec"}, []string{script})
			got, err := exec.Command(args[0], args[1:]...).CombinedOutput()
			if string(got) != want || err != nil || r.err != nil {
				t.Errorf("%q became %q and printed %q, want %q (%v, %v)", script, args[2], got, want, err, r.err)
			}
		}
	}
}

func TestScriptIndex(t *testing.T) {
	for _, args := range [][]string{
		{"sh", "-c", "SCRIPT", "sh", "arg"},
		{"/bin/bash", "--login", "-euo", "pipefail", "-c", "--", "SCRIPT"},
		{"env", "A=1", "bash", "-cx", "SCRIPT"},
		{"bash", "run.sh", "-c", "config"},
		{"python", "-c", "code"},
		{"sh", "-c"},
	} {
		if got, want := scriptIndex(args), slices.Index(args, "SCRIPT"); got != want {
			t.Errorf("scriptIndex(%q) = %d, want %d", args, got, want)
		}
	}
}

func TestRewritesNameFieldsAndHideValues(t *testing.T) {
	c := engine.Container{
		ID:          engine.ID{Run: "1", Role: "ps", Container: "main", Attempt: 1},
		Command:     []string{"/code/train", "/same/x"},
		Args:        []string{"-v", "--out=/tmp/out/a,/tmp/out/b", "/dev/termination-log"},
		Env:         []string{"PLAIN=1", "DB=password=secret,cert=/code/cert"},
		WorkingDir:  "/code/",
		MessagePath: "/dev/termination-log",
		Mounts: []engine.Mount{
			{Path: "/code", HostPath: "/src"},
			{Path: "/same", HostPath: "/same"},
			{Path: "/tmp/out", Volume: &engine.Volume{Name: "out"}},
		},
	}
	want := []Rewrite{
		{"command[0]", "/code", "/src"},
		{"args[1]", "/tmp/out", "/state/run-1/volumes/out"},
		{"args[2]", "/dev/termination-log", "/state/containers/tfrun-1-ps-0-main-1/message"},
		{"env.DB", "/code", "/src"},
		{"workingDir", "/code", "/src"},
	}
	if diff := cmp.Diff(want, Rewrites(c, "/state")); diff != "" {
		t.Error(diff)
	}
	if c.Command[0] != "/code/train" {
		t.Errorf("Rewrites changed its argument to %q", c.Command)
	}
}
