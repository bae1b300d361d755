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
)

// BenchmarkIdle watches the supervisor of 16 sleeping replicas.
func BenchmarkIdle(b *testing.B) {
	const watch = 20 * time.Second
	r := newDockerRig(b)
	rows := []string{"An idle supervisor of 16 replicas\tresident (MiB)\tshare of a core (%)"}
	for _, logs := range []string{"file", "API"} {
		r.docker.ShowData(b, logs == "file")
		id := strings.TrimSpace(r.ok("up", "-d", r.job("idle", 16, `command: [sleep, "600"]`)))
		for !strings.Contains(r.ok("ps"), "16/16") {
			time.Sleep(time.Second)
		}
		pid := r.supervisor(id)
		time.Sleep(time.Second)
		before := r.cpu(pid)
		time.Sleep(watch)
		rows = append(rows, fmt.Sprintf("logs from the %s\t%.1f\t%.2f", logs, r.memory(pid, "VmRSS"), 100*(r.cpu(pid)-before)/watch.Seconds()))
		r.ok("down", id)
	}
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
