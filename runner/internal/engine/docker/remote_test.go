package docker

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/node/ssh"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func TestOverSSH(t *testing.T) {
	site := testhost.Cluster(t, 1)
	node, ownPath := site.Nodes[0], os.Getenv("PATH")
	cleanEnv(t)
	t.Setenv("PATH", site.Path())
	t.Setenv("DOCKER_HOST", node.URL())
	t.Setenv("HTTP_PROXY", "http://proxy.invalid")
	endpoint := findEndpoint(t)
	t.Setenv("PATH", ownPath) // the endpoint remembers its ssh

	link := ssh.Open(*endpoint.SSH)
	t.Cleanup(func() { _ = link.Close() })
	remote := enginetest.Subject{Image: testhost.Busybox, Open: func(t *testing.T) engine.Engine {
		e, err := OpenRemote(node.Name, link, "")
		if err != nil {
			t.Fatal(err)
		}
		return e
	}}
	t.Run("DOCKER_HOST", func(t *testing.T) { checkRemote(t, endpoint) })
	t.Run("engine", func(t *testing.T) { enginetest.Run(t, remote) })
	t.Run("Dial", func(t *testing.T) { dialOverLink(fixture{enginetest.NewFixture(t, remote), node.Host}) })
	t.Run("images", func(t *testing.T) { copyImage(on(t, site.Workstation), enginetest.NewFixture(t, remote)) })
	t.Run("cut", func(t *testing.T) { cutLink(enginetest.NewFixture(t, remote), node) })
}

func dialOverLink(f fixture) {
	const server = "exec nc -ll -p 7000 -e echo hello"
	onHost, private := f.Script(server), f.Script(server)
	f.OnNetwork(&private)
	for _, c := range []engine.Container{onHost, private} {
		f.Launch(c)
		f.Until("an answer", func() bool {
			conn, err := f.Engine.Dial(f.Ctx, c.ID.Name(), 7000)
			if err != nil {
				return false
			}
			defer conn.Close()
			answer, _ := io.ReadAll(conn)
			return string(answer) == "hello\n"
		})
	}
}

func copyImage(from fixture, to *enginetest.Fixture) {
	const ref = "team/app:1"
	from.docker("run", "--name", "build", testhost.Busybox, "sh", "-c", "echo built >/note")
	from.docker("commit", "build", ref)
	original, err := from.Engine.Image(from.Ctx, ref)
	from.Must(err)
	saved, err := from.Engine.Export(from.Ctx, original.ID)
	from.Must(err)
	archive, err := io.ReadAll(saved)
	from.Must(errors.Join(err, saved.Close()))
	if size := int64(len(archive)); original.Size > size || original.Size < size/2 {
		from.Errorf("Size is %d, and the archive has %d bytes", original.Size, size)
	}

	half := archive[:len(archive)/2]
	wantError(to.T, to.Engine.Import(to.Ctx, bytes.NewReader(half)), "loading an image")
	err = to.Engine.Import(to.Ctx, io.MultiReader(bytes.NewReader(half), iotest.ErrReader(iotest.ErrTimeout)))
	if !errors.Is(err, iotest.ErrTimeout) || errors.Is(err, engine.ErrUnreachable) {
		to.Errorf("a source that fails gave %v", err)
	}
	_, err = to.Engine.Export(to.Ctx, original.ID)
	to.Equal("exporting what is absent", errors.Is(err, engine.ErrNotFound), true)
	to.Equal("tagging what is absent", errors.Is(to.Engine.Tag(to.Ctx, original.ID, ref), engine.ErrNotFound), true)

	to.Must(to.Engine.Import(to.Ctx, bytes.NewReader(archive)))
	to.Must(to.Engine.Tag(to.Ctx, original.ID, ref))
	copied, err := to.Engine.Image(to.Ctx, ref)
	to.Must(err)
	to.Equal("the copy", copied.ID, original.ID)
	c := to.Script("cat /note")
	c.Image = copied.ID
	to.Equal("its content", to.Output(c), "built\n")
}

func cutLink(f *enginetest.Fixture, node *testhost.Node) {
	info, err := f.Engine.Info(f.Ctx)
	f.Must(err)
	if !strings.HasSuffix(info.Machine, "/"+node.Name) {
		f.Errorf("the machine is %q", info.Machine)
	}
	c := f.Script("echo before; " + enginetest.Idle)
	f.Launch(c)
	err = f.Engine.Logs(f.Ctx, c.ID.Name(), enginetest.Stdout(func([]byte) error {
		node.Cut(f.T)
		return nil
	}))
	if !errors.Is(err, engine.ErrUnreachable) {
		f.Errorf("a cut log gave %v", err)
	}
	if _, err = f.Engine.List(f.Ctx, f.RunID); !errors.Is(err, ssh.ErrDown) || !strings.HasPrefix(err.Error(), node.URL()) {
		f.Errorf("List gave %v", err)
	}
	node.Restore(f.T)
	f.Until("the link's return", func() bool {
		_, err := f.Engine.List(f.Ctx, f.RunID)
		return err == nil
	})
	f.Equal("the container's state", f.Status(c).State, engine.Running)
}
