package enginetest

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func argumentsAndEnv(f *Fixture) {
	awkward := "two  words, 'quotes\" $HOME `x` a=b\nand é"
	c := f.Script(`printf '[%s]' "$@" "$AWKWARD" "${EMPTY-unset}" "$HOSTNAME" "${TF_CONFIG-unset}"`, awkward, "", "*")
	c.Env = []string{"AWKWARD=" + awkward, "EMPTY="}
	f.Equal("output", f.Output(c), "["+awkward+"][][*]["+awkward+"][][job-worker][unset]")
}

func workingDir(f *Fixture) {
	dir := f.TempDir()
	c := f.Script("echo here >file")
	c.Mounts, c.WorkingDir = []engine.Mount{{Path: "/mnt/work", HostPath: dir}}, "/mnt/work/made/now"
	f.Output(c)
	f.Equal("the file", f.read(dir, "made/now/file"), "here\n")

	c = f.Script("pwd")
	c.WorkingDir = "/"
	f.Equal("pwd", f.Output(c), "/\n")
}

func stdinAndTTY(f *Fixture) {
	f.Equal("by default", f.Output(f.Script("[ -t 1 ] || echo pipe; read -r line || echo ended")), "pipe\nended\n")

	c := f.Script("[ -t 0 ] && [ -t 1 ] && echo terminal >&2")
	c.Stdin, c.TTY = true, true
	f.Equal("with a terminal", strings.TrimSpace(f.Output(c)), "terminal")

	// cat ends at once if its input does.
	c = f.Script(`exec 3<&0; cat <&3 & sleep 0.3; kill $!; wait $! || echo open`)
	c.Stdin = true
	f.Equal("with stdin", f.Output(c), "open\n")
}

func (f *Fixture) read(dir, file string) string {
	f.Helper()
	data, err := os.ReadFile(filepath.Join(dir, file))
	f.Must(err)
	return string(data)
}

// refuses checks that a container's program never runs, whichever step says so.
func (f *Fixture) refuses(what string, c engine.Container) {
	f.Helper()
	if f.Engine.Create(f.Ctx, c) == nil && f.Engine.Start(f.Ctx, c) == nil && f.Wait(c).StartError == "" {
		f.Errorf("a container ran with %s", what)
	}
}

func hostPath(f *Fixture) {
	dir := filepath.Join(f.TempDir(), "it's a dir, really")
	f.Must(os.Mkdir(dir, 0o755))
	f.Must(os.WriteFile(filepath.Join(dir, "in"), []byte("input\n"), 0o644))
	c := f.Script(`cat "$1" "$2" >"$OUT/out"`, "/data/in", "/conf/one-file")
	c.Env = []string{"OUT=/results"}
	c.Mounts = []engine.Mount{
		{Path: "/data", HostPath: dir, ReadOnly: true},
		{Path: "/conf/one-file", HostPath: filepath.Join(dir, "in")},
		{Path: "/results", HostPath: filepath.Join(dir, "new/dir"), MakeDir: true},
	}
	f.Output(c)
	f.Must(f.Engine.RemoveRun(f.Ctx, f.RunID))
	f.Equal("the result, which outlasts the run", f.read(dir, "new/dir/out"), "input\ninput\n")

	c = f.Script("true")
	c.Mounts = []engine.Mount{{Path: "/data", HostPath: filepath.Join(dir, "missing")}}
	f.refuses("a missing host path", c)
}

func volumes(f *Fixture) {
	volume := &engine.Volume{Name: "files", Mode: 0o755, Files: []engine.File{
		{Path: "plain", Mode: 0o644, Data: []byte("first\n")},
		{Path: "deep/er/run.sh", Mode: 0o755, Data: []byte("#!/bin/sh\necho executed\n")},
	}}
	var used []engine.Container
	run := func(script string, readOnly bool) string {
		c := f.Script(`cd "$1" && `+script, "/vol")
		c.Mounts = []engine.Mount{{Path: "/vol", Volume: volume, ReadOnly: readOnly}}
		used = append(used, c)
		return f.Output(c)
	}
	removeContainers := func() {
		for _, c := range used {
			f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
		}
	}
	f.Equal("at first", run("ls -A; cat plain; deep/er/run.sh; ls -l plain | cut -c1-10", true),
		"deep\nplain\nfirst\nexecuted\n-rw-r--r--\n")

	run("echo second >new", false)
	removeContainers()
	f.Equal("after its containers are gone", run("cat plain new", false), "first\nsecond\n")

	removeContainers()
	for range 2 {
		f.Must(f.Engine.RemoveVolume(f.Ctx, f.RunID, volume.Name))
	}
	f.Equal("made again", run("ls -A", false), "deep\nplain\n")
}

func subPath(f *Fixture) {
	volume := &engine.Volume{Name: "parts", Mode: 0o777, Files: []engine.File{{Path: "conf", Mode: 0o644, Data: []byte("setting\n")}}}
	c := f.Script(`cat "$1"; echo written >"$2/file"`, "/app/conf.ini", "/part")
	c.Mounts = []engine.Mount{
		{Path: "/app/conf.ini", Volume: volume, SubPath: "conf"},
		{Path: "/part", Volume: volume, SubPath: "a/b"},
	}
	f.Equal("one file of the volume", f.Output(c), "setting\n")

	c = f.Script(`cat "$1/a/b/file"; ln -s "$OUTSIDE" "$1/link"`, "/vol")
	c.Env = []string{"OUTSIDE=" + f.TempDir()}
	c.Mounts = []engine.Mount{{Path: "/vol", Volume: volume}}
	f.Equal("the whole volume", f.Output(c), "written\n")

	c = f.Script("true")
	c.Mounts = []engine.Mount{{Path: "/part", Volume: volume, SubPath: "link"}}
	f.refuses("a subPath that leads out of its volume", c)
}

func message(f *Fixture) {
	for script, want := range map[string]string{
		`exit 1`:                                "",
		`echo "out of data" >"$1"; exit 1`:      "out of data\n",
		`printf '%05000d' 0 >"$1"; echo >>"$1"`: strings.Repeat("0", 4095) + "\n",
	} {
		c := f.Script(script, "/dev/termination-log")
		c.MessagePath = "/dev/termination-log"
		f.Launch(c)
		f.Equal(script, f.Wait(c).Message, want)
	}
}
