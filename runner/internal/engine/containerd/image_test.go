//go:build linux

package containerd

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// startRegistry serves plain HTTP to the user "trainer" with the password "right".
func (f fixture) startRegistry(address string) {
	for _, program := range []string{"docker-registry", "htpasswd"} {
		if _, err := exec.LookPath(program); err != nil {
			testhost.Unavailable(f.T, "a test registry needs "+program)
		}
	}
	dir := f.TempDir()
	f.shell("htpasswd -Bbc " + dir + "/users trainer right")
	f.Must(os.WriteFile(dir+"/config.yml", fmt.Appendf(nil, `version: 0.1
storage: {filesystem: {rootdirectory: %s/data}}
http: {addr: %q}
auth: {htpasswd: {realm: test, path: %[1]s/users}}
`, dir, address), 0o644))
	server := exec.Command("docker-registry", "serve", dir+"/config.yml")
	f.Must(server.Start())
	f.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	f.Until("the registry", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func TestPull(t *testing.T) {
	f := inParallel(t)
	const registry = "localhost:5600"
	const ref = registry + "/team/private"
	loginWith := func(password string) []byte {
		return fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, registry, base64.StdEncoding.EncodeToString([]byte("trainer:"+password)))
	}
	f.startRegistry(registry)
	id := f.importImage(ref+":latest", ocispec.ImageConfig{}, map[string]string{"version": "pulled\n"})
	f.Equal("an import is from a registry", f.image(ref).FromRegistry, false)
	f.shell(fmt.Sprintf("ctr images push --plain-http --user trainer:right %s:latest; ctr images remove --sync %[1]s:latest", ref))
	if _, err := f.Engine.Image(f.Ctx, ref); !errors.Is(err, engine.ErrNotFound) {
		t.Fatalf("Image = %v, want ErrNotFound", err)
	}

	ep := endpoint()
	ep.ConfigDir = t.TempDir()
	f.Engine = open(t, ep, f.dir)
	wantError(t, f.Engine.Pull(f.Ctx, ref, nil, nil), ref, "login "+registry)
	wantError(t, f.Engine.Pull(f.Ctx, ref, [][]byte{loginWith("wrong"), []byte("{")}, nil), "imagePullSecret", "pull secret 2")
	var last engine.PullProgress
	f.Must(f.Engine.Pull(f.Ctx, ref, [][]byte{loginWith("wrong"), loginWith("right")}, func(p engine.PullProgress) { last = p }))
	image := f.image(ref)
	f.Equal("the image", image, engine.Image{ID: id, Arch: runtime.GOARCH, FromRegistry: true, Size: last.Bytes})
	f.Equal("the last progress", last, engine.PullProgress{Layers: 2, LayersDone: 2, Bytes: image.Size, BytesDone: image.Size})
	c := f.Script("cat /version")
	c.Image = id
	f.Equal("output", f.Output(c), "pulled\n")
	f.Must(f.Engine.Tag(f.Ctx, id, "renamed"))
	f.Equal("another name is from a registry", f.image("renamed").FromRegistry, false)

	f.Must(os.WriteFile(filepath.Join(ep.ConfigDir, "config.json"), loginWith("right"), 0o600))
	f.Must(f.Engine.Pull(f.Ctx, ref, nil, nil))
	if err := f.Engine.Pull(f.Ctx, ref+":absent", nil, nil); !errors.Is(err, engine.ErrNotFound) {
		t.Errorf("Pull of a missing tag = %v", err)
	}
	wantError(t, f.Engine.Pull(f.Ctx, "127.0.0.1:1/closed", nil, nil), "connection refused", "ctr images import")
	wantError(t, f.Engine.Pull(f.Ctx, "Upper/Case", nil, nil), "not an image name")
}

func TestRegistryHosts(t *testing.T) {
	f := inParallel(t)
	logins := make(chan string, 100)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		logins <- r.Header.Get("Authorization")
		w.Header().Set("WWW-Authenticate", `Basic realm="mirror"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer mirror.Close()
	const registry = "127.0.0.1:1"
	h := open(t, endpoint(), "")
	h.hostsDirs = []string{t.TempDir(), t.TempDir()}
	dir := filepath.Join(h.hostsDirs[1], registry)
	f.Must(errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(dir+"/hosts.toml", fmt.Appendf(nil, "[host.%q]\n", mirror.URL), 0o644)))
	secret := fmt.Appendf(nil, `{"auths": {%q: {"username": "trainer", "password": "right"}}}`, registry)
	wantError(t, h.Pull(f.Ctx, registry+"/image", [][]byte{secret}, nil), "pulling")
	f.Equal("the mirror was asked", len(logins) > 0, true)
	for len(logins) > 0 {
		f.Equal("the login that the mirror got", <-logins, "")
	}
}

func TestSilentRegistry(t *testing.T) {
	f := inParallel(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	f.Must(err)
	defer silent.Close()
	h := open(t, endpoint(), "")
	h.pullSilence = 100 * time.Millisecond
	wantError(t, h.Pull(f.Ctx, silent.Addr().String()+"/image", nil, nil), "no progress")
}

func TestRunKeepsItsImage(t *testing.T) {
	f := inParallel(t)
	c := f.Script("cat /version")
	c.Image = f.importImage("moving:1", ocispec.ImageConfig{}, map[string]string{"version": "old\n"})
	f.Output(c)
	f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
	f.shell("ctr images remove --sync docker.io/library/moving:1")
	f.Engine = open(t, endpoint(), f.dir)
	f.Equal("a later attempt", f.Output(c), "old\n")

	f.Must(f.Engine.RemoveRun(f.Ctx, f.RunID))
	f.shell("ctr leases create --id collect; ctr leases delete --sync collect")
	wantError(t, f.Engine.Create(f.Ctx, c), "removed or replaced")
}

func TestRunKeepsLayersThatAnotherImageUnpacked(t *testing.T) {
	f := inParallel(t)
	layer := map[string]string{"version": "shared\n"}
	base, derived := f.Script("true"), f.Script("cat /version")
	base.ID.Run += "b"
	base.Image = f.importImage("base:1", ocispec.ImageConfig{}, layer)
	derived.Image = f.importImage("derived:1", ocispec.ImageConfig{Env: []string{"A=b"}}, layer)
	f.Must(errors.Join(f.Engine.Create(f.Ctx, base), f.Engine.Create(f.Ctx, derived)))
	f.Must(errors.Join(f.Engine.RemoveRun(f.Ctx, base.ID.Run), f.Engine.Remove(f.Ctx, derived.ID.Name())))
	f.shell("ctr images remove --sync docker.io/library/base:1")
	f.Equal("a later attempt", f.Output(derived), "shared\n")
}

func TestImageByDigest(t *testing.T) {
	f := inParallel(t)
	id := f.importImage("pinned:1", ocispec.ImageConfig{User: "pinned"})
	digest := f.shell("ctr images list name==docker.io/library/pinned:1 | grep -o 'sha256:[0-9a-f]*'")
	for _, ref := range []string{"pinned@" + digest, "docker.io/library/pinned:other@" + digest} {
		f.Equal(ref, f.image(ref).ID, id)
	}
	for _, ref := range []string{"another@" + digest, "pinned@" + id} {
		if _, err := f.Engine.Image(f.Ctx, ref); !errors.Is(err, engine.ErrNotFound) {
			t.Errorf("Image(%s) = %v, want ErrNotFound", ref, err)
		}
	}
}

func TestExportAndImport(t *testing.T) {
	f := inParallel(t)
	id := f.importImage("sent:1", ocispec.ImageConfig{User: "nobody"})
	ep := endpoint()
	ep.Namespace = "receiver"
	receiver := open(t, ep, "")
	archive, err := f.Engine.Export(f.Ctx, id)
	f.Must(err)
	defer archive.Close()
	f.Must(receiver.Import(f.Ctx, archive))
	if _, err := receiver.Image(f.Ctx, "sent:1"); !errors.Is(err, engine.ErrNotFound) {
		t.Errorf("the name came along: %v", err)
	}
	for range 2 {
		f.Must(receiver.Tag(f.Ctx, id, "received:1"))
	}
	got, err := receiver.Image(f.Ctx, "docker.io/library/received:1")
	f.Must(err)
	f.Equal("the image", got, f.image("sent:1"))
}
