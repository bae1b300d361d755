package testhost

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestHostRunsContainersAndLeavesNothing(t *testing.T) {
	h := Start(t)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "note"), []byte("shared"), 0o644))
	h.RestartDocker(t, syscall.SIGKILL)
	if got := h.Docker(t, "run", "--rm", "--volume", dir+":/in", Busybox, "cat", "/in/note"); got != "shared" {
		t.Errorf("the container read %q", got)
	}
	if got := h.Docker(t, "run", "--rm", "--gpus", "device=GPU-1", Busybox, "env"); !strings.Contains(got, "NVIDIA_VISIBLE_DEVICES=GPU-1") {
		t.Errorf("the GPU did not arrive: %s", got)
	}
	if out, err := h.Command("ip", "link", "show", "docker0").CombinedOutput(); err != nil {
		t.Errorf("commands are not in the daemon's network: %s", out)
	}

	h.Docker(t, "run", "--detach", Busybox, "sleep", "600")
	h.close()
	groups, _ := filepath.Glob("/sys/fs/cgroup/*/" + h.cgroup())
	for _, path := range append(groups, h.dir, "/proc/"+h.pid, "/sys/fs/cgroup/"+h.cgroup()) {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is left", path)
		}
	}
}
