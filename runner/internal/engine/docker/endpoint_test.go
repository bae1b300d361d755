package docker

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// cleanEnv gives the test a Docker configuration of its own, and returns its directory.
func cleanEnv(t *testing.T) string {
	for _, name := range []string{"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"} {
		t.Setenv(name, "")
	}
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	return dir
}

func writeFile(t *testing.T, name, content string, mode fs.FileMode) {
	t.Helper()
	if err := os.WriteFile(name, []byte(content), mode); err != nil {
		t.Fatal(err)
	}
}

func findEndpoint(t *testing.T) Endpoint {
	t.Helper()
	found, err := FindEndpoint()
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestDockerHostSpellings(t *testing.T) {
	writeFile(t, filepath.Join(cleanEnv(t), "config.json"), "not JSON", 0o600)
	for value, want := range map[string]string{
		"": "unix:///var/run/docker.sock", "unix://": "unix:///var/run/docker.sock", "unix:///a/b.sock": "unix:///a/b.sock",
		"box:1234": "tcp://box:1234", "tcp://box": "tcp://box:2375", "tcp://[::1]/v": "tcp://[::1]:2375/v", "ssh://me@box": "ssh://me@box",
	} {
		t.Setenv("DOCKER_HOST", value)
		if got := findEndpoint(t).Host; got != want {
			t.Errorf("%q gave %q, want %q", value, got, want)
		}
	}
	for _, value := range []string{"/var/run/docker.sock", "http://box", "tcp://box:port"} {
		t.Setenv("DOCKER_HOST", value)
		_, err := FindEndpoint()
		wantError(t, err, "DOCKER_HOST", "unix:///PATH")
	}
	t.Setenv("DOCKER_HOST", "ssh://-box")
	_, err := FindEndpoint()
	wantError(t, err, "DOCKER_HOST", "ssh://[USER@]HOST")
}

func TestContexts(t *testing.T) {
	host, dir := testhost.Shared(t), cleanEnv(t)
	host.Docker(t, "context", "create", "one", "--docker", "host=unix:///one.sock")
	host.Docker(t, "context", "create", "two", "--docker", "host=unix:///two.sock")
	writeFile(t, filepath.Join(dir, "config.json"), `{"currentContext": "one"}`, 0o600)
	for _, step := range []struct{ name, value, want string }{
		{"DOCKER_CONTEXT", "", "unix:///one.sock"},
		{"DOCKER_CONTEXT", "default", "unix:///var/run/docker.sock"},
		{"DOCKER_CONTEXT", "two", "unix:///two.sock"},
		{"DOCKER_HOST", "unix:///three.sock", "unix:///three.sock"},
	} {
		t.Setenv(step.name, step.value)
		if diff := cmp.Diff(Endpoint{Host: step.want, ConfigDir: dir}, findEndpoint(t)); diff != "" {
			t.Errorf("%+v: %s", step, diff)
		}
	}
	t.Setenv("DOCKER_HOST", "")
	t.Setenv("DOCKER_CONTEXT", "absent")
	_, err := FindEndpoint()
	wantError(t, err, `"absent"`, "docker context ls")
}

// checkRemote runs a container through an endpoint that has been stored and read again.
func checkRemote(t *testing.T, found Endpoint) {
	var stored Endpoint
	data, err := json.Marshal(found)
	if err := errors.Join(err, json.Unmarshal(data, &stored)); err != nil {
		t.Fatal(err)
	}
	f := enginetest.NewFixture(t, subject(stored, t.TempDir()))
	if info, err := f.Engine.Info(f.Ctx); err != nil || info.Machine == "" {
		t.Errorf("Info = %+v, %v", info, err)
	}
	c := f.Script("echo out; printf message >/dev/termination-log")
	c.MessagePath = "/dev/termination-log"
	f.Equal("output and message", f.Output(c)+f.Status(c).Message, "out\nmessage")
}

func proxyTo(host *testhost.Host) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", strings.TrimPrefix(host.DockerHost(), "unix://"))
		}},
	}
}

func TestTLS(t *testing.T) {
	host, dir := testhost.Shared(t), cleanEnv(t)
	server := httptest.NewTLSServer(proxyTo(host))
	t.Cleanup(server.Close)
	address, ca := "tcp://"+server.Listener.Addr().String(), filepath.Join(dir, "ca.pem")
	writeFile(t, ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), 0o600)

	host.Docker(t, "context", "create", "secure", "--docker", "host="+address+",ca="+ca)
	t.Setenv("DOCKER_CONTEXT", "secure")
	checkRemote(t, findEndpoint(t))

	t.Setenv("DOCKER_HOST", address)
	t.Setenv("DOCKER_TLS_VERIFY", "1")
	if diff := cmp.Diff(Endpoint{Host: address, TLS: true, CAFile: ca, ConfigDir: dir}, findEndpoint(t)); diff != "" {
		t.Error(diff)
	}
	t.Setenv("DOCKER_CERT_PATH", t.TempDir())
	_, err := open(t, findEndpoint(t), "").Info(t.Context())
	wantError(t, err, "certificate")
}

func TestUnreachable(t *testing.T) {
	dir, err := os.MkdirTemp("", "sock") // short enough for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	writeFile(t, dir+"/stale", "", 0o600)
	silent, err := net.Listen("unix", dir+"/silent")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	for socket, want := range map[string]string{"absent": "no Docker socket", "stale": "has stopped", "silent": "stuck"} {
		ctx := t.Context()
		if socket == "silent" {
			var cancel func()
			ctx, cancel = context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
		}
		_, err := open(t, Endpoint{Host: "unix://" + dir + "/" + socket}, "").Info(ctx)
		wantError(t, err, want)
		if !errors.Is(err, engine.ErrUnreachable) {
			t.Errorf("%v is not ErrUnreachable", err)
		}
	}
}

func TestPermissionDenied(t *testing.T) {
	const socket = "TFRUN_TEST_SOCKET"
	if host := os.Getenv(socket); host != "" {
		_, err := open(t, Endpoint{Host: host}, "").Info(t.Context())
		wantError(t, err, "docker group")
		return
	}
	host := testhost.Shared(t)
	// The socket is closed to other users.
	cmd := host.Command("setpriv", "--reuid=65534", "/proc/self/fd/0", "-test.v", "-test.run=^"+t.Name()+"$")
	binary, err := os.Open(os.Args[0]) // its own directory is closed to that user too
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	cmd.Stdin, cmd.Env = binary, append(cmd.Env, socket+"="+host.DockerHost())
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Errorf("%v: %s", err, out)
	}
}
