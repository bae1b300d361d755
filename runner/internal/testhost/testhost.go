// Package testhost gives tests a real Docker daemon that can't touch the
// machine's network or outlive the test binary.
//
// A host is a set of network, mount, UTS and PID namespaces, with its own
// containerd and dockerd. It shares the machine's files, except /run, /etc/docker
// and Docker's data, and has no route out. Cluster joins several in one network.
package testhost

import (
	"bufio"
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
)

//go:embed host.sh
var hostScript string

const dirPrefix = "tfrun-testhost-"

// Host is a running test host.
type Host struct {
	dir     string
	pid     string // of the first process in its namespaces
	keeper  *exec.Cmd
	leash   io.Closer // closing it ends the host, as the test binary's death does
	dockerd *daemon
	api     http.Client
	// dockerFlags are for every start of dockerd.
	dockerFlags []string
}

var shared struct {
	once sync.Once
	host *Host
	err  error
}

// Main runs the tests and waits until the shared host is gone. Call it from TestMain.
func Main(m *testing.M) int {
	defer func() {
		if shared.host != nil {
			shared.host.close()
		}
	}()
	return m.Run()
}

// Shared returns the test binary's common host, which starts on first use.
// A test that stops the daemon or prunes needs Start instead.
func Shared(t testing.TB) *Host {
	t.Helper()
	shared.once.Do(func() { shared.host, shared.err = boot() })
	if shared.err != nil {
		Unavailable(t, shared.err.Error())
	}
	return shared.host
}

// Start returns a host that lasts as long as the test.
func Start(t testing.TB) *Host {
	t.Helper()
	h, err := boot()
	if err != nil {
		Unavailable(t, err.Error())
	}
	t.Cleanup(h.close)
	return h
}

// Unavailable ends a test that lacks something it needs: it skips, or fails when CI=true.
func Unavailable(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI must run this test, but: %s", why)
	}
	t.Skip(why)
}

// Command prepares a program to run in the host's network, with DOCKER_HOST
// set. The command's process is the program itself.
func (h *Host) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--target", h.pid, "--net", "--", name}, args...)...)
	cmd.Env = append(os.Environ(), "DOCKER_HOST="+h.DockerHost(), "DOCKER_CONTEXT=", "DOCKER_TLS_VERIFY=")
	return cmd
}

// inside prepares a program to run in all of the host's namespaces.
func (h *Host) inside(args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--target", h.pid, "--net", "--mount", "--uts", "--pid", "--"}, args...)...)
	cmd.Env = []string{"PATH=" + filepath.Dir(h.GPUHook()) + ":" + os.Getenv("PATH")}
	return cmd
}

func boot() (*Host, error) {
	h, err := newHost()
	if err != nil {
		return nil, err
	}
	if err := h.start(); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// newHost makes a host's namespaces, with nothing in them.
func newHost() (*Host, error) {
	if err := needs("dockerd", "containerd", "docker", "busybox", "unshare", "nsenter", "ip"); err != nil {
		return nil, err
	}
	// Images are large, and /tmp may be in memory.
	dir, err := os.MkdirTemp("/var/tmp", dirPrefix)
	if err != nil {
		return nil, err
	}
	h := &Host{dir: dir}
	h.api.Transport = &http.Transport{DialContext: h.dialDocker}
	return h, h.unshare()
}

func (h *Host) start() error {
	for _, step := range []func() error{h.startEngines, h.importBusybox} {
		if err := step(); err != nil {
			return fmt.Errorf("starting a Docker test host: %w", err)
		}
	}
	return nil
}

func needs(programs ...string) error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return fmt.Errorf("a Docker test host needs root on Linux")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("a Docker test host needs %s on the PATH", program)
		}
	}
	return nil
}

func (h *Host) unshare() error {
	var complaints bytes.Buffer
	h.keeper = exec.Command("sh", "-c", hostScript, "host.sh", h.dir, h.cgroup())
	h.keeper.Stderr = &complaints
	// In its own group, it survives Ctrl-C and can clean up.
	h.keeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := h.keeper.StdoutPipe()
	if err != nil {
		return err
	}
	if h.leash, err = h.keeper.StdinPipe(); err != nil {
		return err
	}
	if err := h.keeper.Start(); err != nil {
		return err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		h.close()
		return fmt.Errorf("making namespaces: %s", bytes.TrimSpace(complaints.Bytes()))
	}
	h.pid = strings.TrimSpace(line)
	return nil
}

func (h *Host) cgroup() string { return filepath.Base(h.dir) }

func (h *Host) close() {
	if h.leash != nil {
		_ = h.leash.Close()
		_ = h.keeper.Wait()
	}
}
