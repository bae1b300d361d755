package docker

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/system"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

const registryAddress = "127.0.0.1:5000"

// startRegistry serves images on the host's loopback to the user "me" with the
// password "right". It returns the directory that they are kept in.
func (f fixture) startRegistry() string {
	for _, program := range []string{"docker-registry", "htpasswd"} {
		if _, err := exec.LookPath(program); err != nil {
			testhost.Unavailable(f.T, "a test registry needs "+program)
		}
	}
	dir := f.TempDir()
	f.Must(exec.Command("htpasswd", "-Bbc", dir+"/users", "me", "right").Run())
	writeFile(f.T, dir+"/config.yml", fmt.Sprintf(`
version: 0.1
storage: {filesystem: {rootdirectory: %[1]q}}
http: {addr: %[2]q}
auth: {htpasswd: {realm: test, path: "%[1]s/users"}}
`, dir, registryAddress), 0o600)
	server := f.host.Command("setpriv", "--pdeathsig=KILL", "docker-registry", "serve", dir+"/config.yml")
	f.Must(server.Start())
	f.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	f.Until("the registry", func() bool {
		return f.host.Command("busybox", "wget", "-qO-", "http://"+registryAddress).Run() == nil
	})
	return dir
}

func auths(password string) string {
	return fmt.Sprintf(`{"https://%s/v1/": {"auth": %q}}`, registryAddress, base64.StdEncoding.EncodeToString([]byte("me:"+password)))
}

func TestPull(t *testing.T) {
	config := cleanEnv(t)
	f := on(t, testhost.Shared(t))
	storage := f.startRegistry()
	const ref = registryAddress + "/team/app"
	right, wrong := `{"auths": `+auths("right")+`}`, `{"auths": `+auths("wrong")+`}`
	userConfig := func(content string) { writeFile(t, filepath.Join(config, "config.json"), content, 0o600) }
	fromRegistry := func(ref string) bool {
		image, err := f.Engine.Image(f.Ctx, ref)
		f.Must(err)
		return image.FromRegistry
	}
	rootfs, err := archive([]entry{directory("only-in-this-image", 0o755, 0)})
	f.Must(err)
	f.host.Import(t, ref, rootfs)
	f.Equal("a local build is from a registry", fromRegistry(ref), false)
	userConfig(right)
	f.docker("push", ref)
	f.docker("rmi", ref)
	if _, err := f.Engine.Image(f.Ctx, ref); !errors.Is(err, engine.ErrNotFound) {
		t.Errorf("Image = %v, want ErrNotFound", err)
	}

	writeFile(t, filepath.Join(config, "docker-credential-test"), "#!/bin/sh\necho '{\"Username\": \"me\", \"Secret\": \"right\"}'\n", 0o700)
	t.Setenv("PATH", config+":"+os.Getenv("PATH"))
	for _, tc := range []struct {
		name, user string
		secrets    []string
		wantError  string
	}{
		{name: "no login", user: "{}", wantError: "docker login " + registryAddress},
		{name: "a wrong login", user: wrong, secrets: []string{wrong}, wantError: "docker login"},
		{name: "a missing helper", user: `{"credsStore": "absent"}`, wantError: "docker-credential-absent"},
		{name: "a secret's helper", user: "{}", secrets: []string{`{"auths": {}, "credsStore": "test"}`}, wantError: "docker login"},
		{name: "a broken secret", user: "{}", secrets: []string{"{"}, wantError: "pull secret 1"},
		{name: "the user's login", user: right, secrets: []string{wrong}},
		{name: "the user's helper", user: `{"credHelpers": {"` + registryAddress + `": "test"}}`},
		{name: "the third secret", user: wrong, secrets: []string{"{", wrong, right}},
		{name: "a .dockercfg", user: "{}", secrets: []string{auths("right")}},
	} {
		userConfig(tc.user)
		var secrets [][]byte
		for _, secret := range tc.secrets {
			secrets = append(secrets, []byte(secret))
		}
		var last engine.PullProgress
		err := f.Engine.Pull(f.Ctx, ref, secrets, func(p engine.PullProgress) { last = p })
		if tc.wantError != "" {
			wantError(t, err, tc.wantError)
			continue
		}
		// The daemon skips reports, so a quick layer's size may never be told.
		if err != nil || last.Layers != 1 || last.LayersDone != 1 || last.BytesDone != last.Bytes {
			t.Fatalf("%s: %v, with progress %+v", tc.name, err, last)
		}
		f.docker("tag", ref, "renamed")
		f.Equal("pulled and renamed are from a registry", []bool{fromRegistry(ref), fromRegistry("renamed")}, []bool{true, false})
		f.docker("rmi", ref, "renamed")
	}

	userConfig(right)
	// With containerd's image store an image's id is its digest, and only the registry knows a local build.
	f.docker("pull", ref)
	_, digest, _ := strings.Cut(f.docker("inspect", "--format", "{{index .RepoDigests 0}}", ref), "@")
	f.docker("rmi", ref)
	modern := on(t, f.host).Engine.(*Engine)
	modern.info.Store(&description{Info: system.Info{DriverStatus: [][2]string{{"driver-type", "io.containerd.snapshotter.v1"}}}})
	f.Equal("a pushed and an unknown digest are published",
		[]bool{modern.Published(f.Ctx, ref, digest), modern.Published(f.Ctx, ref, "sha256:"+strings.Repeat("0", 64))}, []bool{true, false})

	if err := f.Engine.Pull(f.Ctx, ref+":absent", nil, nil); !errors.Is(err, engine.ErrNotFound) {
		t.Errorf("Pull of an absent tag = %v", err)
	}
	wantError(t, f.Engine.Pull(f.Ctx, "Not An Image", nil, nil), "not an image name")
	err = f.Engine.Pull(f.Ctx, "127.0.0.1:5001/app", nil, nil)
	if wantError(t, err, "can reach 127.0.0.1:5001"); errors.Is(err, engine.ErrUnreachable) {
		t.Errorf("a registry that is down passed for the engine: %v", err)
	}

	// Without its layers, the pull fails only after the answer has begun.
	layers, err := filepath.Glob(storage + "/docker/registry/v2/repositories/team/app/_layers/sha256/*")
	f.Must(err)
	for _, layer := range layers {
		f.Must(os.RemoveAll(layer))
	}
	wantError(t, f.Engine.Pull(f.Ctx, ref, nil, nil), "unknown blob")
}

func TestSilentPull(t *testing.T) {
	f := onShared(t)
	mute := f.Script("exec nc -ll -p 5002 -e sleep 600")
	f.Launch(mute)
	f.Until("the mute registry", func() bool {
		out, _ := f.host.Command("busybox", "netstat", "-ltn").Output()
		return strings.Contains(string(out), ":5002 ")
	})
	e := open(t, Endpoint{Host: f.host.DockerHost(), ConfigDir: t.TempDir()}, "")
	e.pullSilence = 200 * time.Millisecond
	wantError(t, e.Pull(f.Ctx, "127.0.0.1:5002/app", nil, nil), "no progress")
}

func TestPullProgressAddsLayersUp(t *testing.T) {
	progress := layers{}
	err := readMessages(strings.NewReader(`{"status":"Pulling from x","id":"latest"}
		{"status":"Already exists","id":"a"}
		{"status":"Downloading","id":"b","progressDetail":{"current":10,"total":100}}
		{"status":"Downloading","id":"c","progressDetail":{"current":5,"total":50}}
		{"status":"Download complete","id":"b"}`), func(m pullMessage) { progress.update(m) })
	if got := progress.total(); err != nil || got != (engine.PullProgress{Layers: 3, LayersDone: 1, Bytes: 150, BytesDone: 105}) {
		t.Errorf("got %+v, %v", got, err)
	}
}
