package testhost

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// insideVariable tells a test binary that it runs in a Containerd.
const insideVariable = "TFRUN_TEST_IN_CONTAINERD"

// containerdScript starts containerd again whenever it is killed.
const containerdScript = `set -e
mkdir -p /var/lib/cni
mount -t tmpfs tmpfs /var/lib/cni
echo 'version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]' >"$1/containerd.toml"
while :; do
	containerd --config "$1/containerd.toml" --root "$1/containerd" &
	echo $! >` + ContainerdPIDFile + `
	wait $! || sleep 0.2
done`

// ContainerdPIDFile has the daemon's process id, within a Containerd. A daemon that is killed starts again.
const ContainerdPIDFile = "/run/containerd.pid"

// Containerd is a test host that has containerd at its usual socket, and no
// Docker. Its firewall is as Docker leaves one: FORWARD drops.
//
// containerd's clients need its mounts, so they run in all of the host's namespaces.
type Containerd struct{ host *Host }

// StartContainerd returns a host that lasts as long as the test.
func StartContainerd(t testing.TB) *Containerd {
	t.Helper()
	c, err := bootContainerd()
	if err != nil {
		Unavailable(t, err.Error())
	}
	t.Cleanup(c.host.close)
	return c
}

var errNotInside = errors.New("TestMain must call MainInContainerd")

// MainInContainerd runs the test binary again in a Containerd, with
// CONTAINERD_NAMESPACE set. Call it from TestMain.
func MainInContainerd(m *testing.M) int {
	if os.Getenv(insideVariable) != "" {
		errNotInside = nil
		return m.Run()
	}
	c, err := bootContainerd()
	if err != nil {
		errNotInside = err
		return m.Run()
	}
	defer c.host.close()
	self, _ := os.Executable()
	cmd := c.Command(".", self, os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, insideVariable+"=1"), os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return 1
	}
	return 0
}

// InContainerd ends a test that MainInContainerd could give no host.
func InContainerd(t testing.TB) {
	t.Helper()
	if errNotInside != nil {
		Unavailable(t, errNotInside.Error())
	}
}

// Namespace is where the host has its images. Its containers' cgroups are removed with the host.
func (c *Containerd) Namespace() string { return c.host.cgroup() }

// Command prepares a program to run in the host, in that directory. It is a child of the command's process.
func (c *Containerd) Command(dir, name string, args ...string) *exec.Cmd {
	dir, _ = filepath.Abs(dir)
	cmd := c.host.inside(append([]string{"env", "--chdir", dir, "--", name}, args...)...)
	cmd.Env = append(os.Environ(), "CONTAINERD_ADDRESS="+containerdSocket, "CONTAINERD_NAMESPACE="+c.Namespace(), "CNI_PATH=")
	return cmd
}

// Shell runs a script in the host, and returns its trimmed standard output.
func (c *Containerd) Shell(t testing.TB, stdin io.Reader, script string) string {
	t.Helper()
	out, err := c.shell(stdin, script)
	must(t, err)
	return out
}

func (c *Containerd) shell(stdin io.Reader, script string) (string, error) {
	var stderr bytes.Buffer
	cmd := c.Command("/", "sh", "-ec", script)
	cmd.Stdin, cmd.Stderr = stdin, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", script, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// ContainerdInventory is a script that lists all that runs could leave in a
// Containerd, a thing a line. It prints nothing on a new one.
const ContainerdInventory = `{
	for kind in tasks containers leases; do ctr $kind list --quiet; done
	ctr --namespace tfrun-claims containers list --quiet
	ctr snapshots list | grep Active
	grep -e ' /run/tfrun' -e ' /run/containerd' /proc/mounts
	find /run/tfrun /var/lib/cni/results -mindepth 1
	ip -brief link | grep -v '^lo '
	iptables-save | grep -e '^-A' -e '^:CNI'
	pgrep --list-full --full '^\S*(containerd-shim|\S+ __containerd)'
} 2>/dev/null || true`

func bootContainerd() (*Containerd, error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return nil, errors.New("a containerd test host needs root on Linux")
	}
	for _, program := range []string{"containerd", "ctr", "runc", "busybox", "unshare", "nsenter", "ip", "iptables", "pgrep", "/usr/lib/cni/bridge"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("a containerd test host needs %s", program)
		}
	}
	dir, err := os.MkdirTemp("/var/tmp", "tfrun-testhost-")
	if err != nil {
		return nil, err
	}
	c := &Containerd{host: &Host{dir: dir}}
	for _, step := range []func() error{c.host.unshare, c.start} {
		if err := step(); err != nil {
			c.host.close()
			return nil, fmt.Errorf("starting a containerd test host: %w", err)
		}
	}
	return c, nil
}

func (c *Containerd) start() error {
	daemon, err := c.host.spawn("sh", "-c", containerdScript, "sh", c.host.dir)
	if err != nil {
		return err
	}
	if err := daemon.await(c.host, "test", "-S", containerdSocket); err != nil {
		return err
	}
	image, err := BusyboxArchive(Busybox, ocispec.ImageConfig{Cmd: []string{"sh"}})
	if err == nil {
		_, err = c.shell(image, "iptables --policy FORWARD DROP; ctr images import --no-unpack -")
	}
	return err
}

// BusyboxArchive makes an image, in the form of `docker save`. Each of layers
// goes on top of busybox, and maps a file's path to its content.
func BusyboxArchive(tag string, config ocispec.ImageConfig, layers ...map[string]string) (io.Reader, error) {
	rootfs, err := busyboxRootFS()
	if err != nil {
		return nil, err
	}
	base, err := io.ReadAll(rootfs)
	tars := []string{string(base)}
	for _, files := range layers {
		tars = append(tars, tarOf(files))
	}
	entries := map[string]string{}
	var names, digests []string
	for _, layer := range tars {
		sum := fmt.Sprintf("%x", sha256.Sum256([]byte(layer)))
		entries[sum+".tar"], names, digests = layer, append(names, sum+".tar"), append(digests, "sha256:"+sum)
	}
	type object = map[string]any
	for name, value := range map[string]any{
		"config.json":   object{"os": "linux", "architecture": runtime.GOARCH, "config": config, "rootfs": object{"type": "layers", "diff_ids": digests}},
		"manifest.json": []object{{"Config": "config.json", "RepoTags": []string{tag}, "Layers": names}},
	} {
		data, marshalErr := json.Marshal(value)
		entries[name], err = string(data), errors.Join(err, marshalErr)
	}
	return strings.NewReader(tarOf(entries)), err
}

func tarOf(files map[string]string) string {
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	// Writing to memory doesn't fail.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		_, _ = io.WriteString(w, files[name])
	}
	_ = w.Close()
	return archive.String()
}
