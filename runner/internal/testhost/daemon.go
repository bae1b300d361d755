package testhost

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const containerdSocket = "/run/containerd/containerd.sock"

// daemon is a server in the host.
type daemon struct {
	log  string
	done chan struct{}
}

// DockerHost is the daemon's address. It works outside the host too.
func (h *Host) DockerHost() string { return "unix://" + filepath.Join(h.dir, "docker.sock") }

// GPUHook is the path of the stand-in for NVIDIA's hook. With it, the daemon
// accepts requests for any GPU; a daemon started without it has no GPU driver.
func (h *Host) GPUHook() string {
	return filepath.Join(h.dir, "bin", "nvidia-container-runtime-hook")
}

// Docker runs the docker command, and returns its trimmed standard output.
func (h *Host) Docker(t testing.TB, args ...string) string {
	t.Helper()
	out, err := h.docker(nil, args...)
	must(t, err)
	return out
}

// ShowData lets programs outside the host read Docker's logs and volumes, as root
// can. At first they can't, like a user in the docker group.
func (h *Host) ShowData(t testing.TB, show bool) {
	t.Helper()
	for _, name := range []string{"containers", "volumes"} {
		// Inside the host, a mount covers this link.
		link := filepath.Join(h.dir, "docker", name)
		if !show {
			must(t, os.RemoveAll(link))
		} else if err := os.Symlink(filepath.Join("..", "docker-data", name), link); !errors.Is(err, os.ErrExist) {
			must(t, err)
		}
	}
}

// Request makes a call of Docker's API, for what the docker command can't do, or does slowly.
func (h *Host) Request(method, path string, body any) error {
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body)
	}
	request, err := http.NewRequest(method, "http://docker"+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := h.api.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return err
}

func (h *Host) dialDocker(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(h.DockerHost(), "unix://"))
}

// RestartDocker is StopDocker, then StartDocker.
func (h *Host) RestartDocker(t testing.TB, signal syscall.Signal) {
	t.Helper()
	h.StopDocker(t, signal)
	h.StartDocker(t)
}

// StopDocker signals dockerd and waits for its end. containerd keeps running.
func (h *Host) StopDocker(t testing.TB, signal syscall.Signal) {
	t.Helper()
	script := fmt.Sprintf(`kill -%d "$(cat /run/docker.pid)"`, signal)
	if out, err := h.inside("sh", "-c", script).CombinedOutput(); err != nil {
		t.Fatalf("signalling dockerd: %v: %s", err, out)
	}
	<-h.dockerd.done
}

// StartDocker starts a stopped dockerd with any further flags, and waits until it answers.
func (h *Host) StartDocker(t testing.TB, flags ...string) {
	t.Helper()
	must(t, h.startDocker(flags...))
}

func (h *Host) startEngines() error {
	config := filepath.Join(h.dir, "containerd.toml")
	err := errors.Join(
		os.Mkdir(filepath.Dir(h.GPUHook()), 0o755),
		os.WriteFile(h.GPUHook(), []byte("#!/bin/sh\ncat >/dev/null\n"), 0o755),
		os.WriteFile(config, []byte(`version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
`), 0o644))
	if err != nil {
		return err
	}
	containerd, err := h.spawn("containerd", "--config", config, "--root", filepath.Join(h.dir, "containerd"))
	if err != nil {
		return err
	}
	if err := containerd.await(h, "test", "-S", containerdSocket); err != nil {
		return err
	}
	return h.startDocker()
}

func (h *Host) startDocker(flags ...string) (err error) {
	h.dockerd, err = h.spawn("dockerd", append([]string{
		"--host", h.DockerHost(),
		"--data-root", filepath.Join(h.dir, "docker"),
		"--containerd", containerdSocket,
		"--cgroup-parent", "/" + h.cgroup(),
	}, slices.Concat(h.dockerFlags, flags)...)...)
	if err != nil {
		return err
	}
	return h.dockerd.await(h, "docker", "--host", h.DockerHost(), "version")
}

func (h *Host) spawn(name string, args ...string) (*daemon, error) {
	d := &daemon{log: filepath.Join(h.dir, filepath.Base(name)+".log"), done: make(chan struct{})}
	log, err := os.Create(d.log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := h.inside(append([]string{name}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		close(d.done)
	}()
	return d, nil
}

// await repeats a probe until it succeeds.
func (d *daemon) await(h *Host, probe ...string) error {
	deadline := time.After(2 * time.Minute)
	for h.inside(probe...).Run() != nil {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-d.done:
		case <-deadline:
		}
		log, _ := os.ReadFile(d.log)
		return fmt.Errorf("the daemon did not come up; %s ends:\n%s", filepath.Base(d.log), log[max(0, len(log)-2000):])
	}
	return nil
}

func (h *Host) docker(stdin io.Reader, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := h.Command("docker", args...)
	cmd.Stdin, cmd.Stderr = stdin, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("docker %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
