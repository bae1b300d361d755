package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// BenchmarkIdle watches the supervisor of 16 sleeping replicas.
func BenchmarkIdle(b *testing.B) {
	const settle, watch = 3 * time.Second, 20 * time.Second
	r, containerd := newDockerRig(b), testhost.StartContainerd(b)
	job := r.job("idle", 16, `command: [sleep, "600"]`)
	rows := []string{"An idle supervisor of 16 replicas\tresident (MiB)\tshare of a core (%)"}
	measure := func(name string, tfrun func(args ...string) string, flags ...string) {
		id := strings.TrimSpace(tfrun(append([]string{"up", "-d", job}, flags...)...))
		for !strings.Contains(tfrun("ps"), "16/16") {
			time.Sleep(time.Second)
		}
		pid := r.supervisor(id)
		time.Sleep(settle)
		before := r.cpu(pid)
		time.Sleep(watch)
		rows = append(rows, fmt.Sprintf("%s\t%.1f\t%.2f", name, r.memory(pid, "VmRSS"), 100*(r.cpu(pid)-before)/watch.Seconds()))
		tfrun("down", id)
	}
	r.docker.ShowData(b, true)
	measure("Docker, logs from the file", r.ok)
	r.docker.ShowData(b, false)
	measure("Docker, logs from the API", r.ok)
	measure("containerd", r.beside(containerd), "--engine", "containerd")
	measure("process", r.ok, "--engine", "process")
	table(rows...)
}

func (r *rig) supervisor(id string) int { return r.process("__supervise", id) }

// process finds the one whose command line has a word, and an argument that is unique.
func (r *rig) process(word, unique string) int {
	paths, err := filepath.Glob("/proc/[0-9]*/cmdline")
	r.must(err)
	for _, path := range paths {
		args, _ := os.ReadFile(path)
		if !bytes.HasPrefix(args, []byte("nsenter")) && bytes.Contains(args, []byte(word)) && bytes.Contains(args, []byte(unique)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			return pid
		}
	}
	r.Fatalf("no process has %s and %s", word, unique)
	return 0
}

// cpu gives a process's user and system time, in seconds.
func (r *rig) cpu(pid int) (seconds float64) {
	const ticksPerSecond = 100
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	r.must(err)
	for _, field := range strings.Fields(string(stat))[13:15] {
		ticks, err := strconv.ParseFloat(field, 64)
		r.must(err)
		seconds += ticks / ticksPerSecond
	}
	return seconds
}

// memory gives one of a process's figures, in MiB.
func (r *rig) memory(pid int, name string) float64 {
	miB, alive := memoryOf(pid, name)
	if !alive {
		r.Fatalf("process %d has ended", pid)
	}
	return miB
}

func memoryOf(pid int, name string) (miB float64, alive bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), name+":")
	var kiB float64
	_, err := fmt.Sscan(rest, &kiB)
	return kiB / 1024, err == nil
}
