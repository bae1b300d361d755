package enginetest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func execute(f *Fixture) {
	c := f.Script(Idle)
	c.Env, c.WorkingDir = []string{"GREETING=hello"}, "/vol"
	c.Mounts = []engine.Mount{{Path: "/vol", Volume: &engine.Volume{
		Name: "work", Mode: 0o777, Files: []engine.File{{Path: "file", Mode: 0o644, Data: []byte("content\n")}},
	}}}
	f.Launch(c)

	var stdout, stderr bytes.Buffer
	code, err := f.Engine.Exec(f.Ctx, c.ID.Name(), engine.Command{
		Args:  []string{"sh", "-c", `echo "$GREETING"; cat file "$1" -; echo problem >&2; exit 9`, "sh", "/vol/file"},
		Stdin: strings.NewReader("typed\n"), Stdout: &stdout, Stderr: &stderr,
	})
	f.Must(err)
	f.Equal("exit code", code, 9)
	f.Equal("stdout", stdout.String(), "hello\ncontent\ncontent\ntyped\n")
	f.Equal("stderr", stderr.String(), "problem\n")

	endless, end := io.Pipe()
	defer end.Close()
	code, err = f.Engine.Exec(f.Ctx, c.ID.Name(), engine.Command{Args: []string{"echo", "unheard"}, Stdin: endless})
	f.Must(err)
	f.Equal("exit code with input that never ends", code, 0)

	if code, err := f.Engine.Exec(f.Ctx, c.ID.Name(), engine.Command{Args: []string{"no-such-program"}}); code == 0 && err == nil {
		f.Error("Exec of a missing program succeeded")
	}

	f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
	f.Wait(c)
	f.Equal("the container's log", f.Log(c, engine.Stdout), "")
	if _, err := f.Engine.Exec(f.Ctx, c.ID.Name(), engine.Command{Args: []string{"true"}}); err == nil {
		f.Error("Exec in an exited container succeeded")
	}
}

func executeOnTerminal(f *Fixture) {
	c := f.Script(Idle)
	f.Launch(c)
	sizes := make(chan engine.TerminalSize, 2)
	sizes <- engine.TerminalSize{Width: 80, Height: 24}
	sizes <- engine.TerminalSize{Width: 132, Height: 50}
	input, typing := io.Pipe()
	defer typing.Close()
	go func() { _, _ = io.WriteString(typing, "typed\n") }()

	var output bytes.Buffer
	code, err := f.Engine.Exec(f.Ctx, c.ID.Name(), engine.Command{
		Args:  []string{"sh", "-c", `read -r line; until [ "$(stty size)" = "50 132" ]; do sleep 0.05; done; echo "got $line" >&2; exit 6`},
		Stdin: input, Stdout: &output, Terminal: sizes,
	})
	f.Must(err)
	if code != 6 || !strings.Contains(output.String(), "got typed\r\n") {
		f.Errorf("exit code %d with output %q", code, output.String())
	}
}

// unpack maps each entry of an archive to its content, its link, or "dir".
func (f *Fixture) unpack(c engine.Container, path string) map[string]string {
	f.Helper()
	stream, err := f.Engine.Archive(f.Ctx, c.ID.Name(), path)
	f.Must(err)
	defer stream.Close()
	entries := map[string]string{}
	for reader := tar.NewReader(stream); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		f.Must(err)
		data, err := io.ReadAll(reader)
		f.Must(err)
		if header.Typeflag == tar.TypeDir {
			data = []byte("dir")
		}
		entries[strings.TrimSuffix(header.Name, "/")] = string(data) + header.Linkname
	}
}

func archive(f *Fixture) {
	c := f.Script(`cd "$1"; mkdir model; echo weights >model/w; ln -s model/w latest; echo ready; `+Idle, "/mnt/out")
	c.Mounts = []engine.Mount{{Path: "/mnt/out", Volume: &engine.Volume{Name: "results", Mode: 0o777}}}
	f.Launch(c)
	f.AwaitOutput(c, "ready\n")
	check := func() {
		f.Equal("a mount", f.unpack(c, "/mnt/out"),
			map[string]string{"out": "dir", "out/latest": "model/w", "out/model": "dir", "out/model/w": "weights\n"})
		f.Equal("a file", f.unpack(c, "/mnt/out/model/w"), map[string]string{"w": "weights\n"})
		if _, err := f.Engine.Archive(f.Ctx, c.ID.Name(), "/mnt/out/missing"); !errors.Is(err, engine.ErrNotFound) {
			f.Errorf("Archive of a missing path = %v, want ErrNotFound", err)
		}
	}
	check()
	f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
	f.Wait(c)
	check()
}
