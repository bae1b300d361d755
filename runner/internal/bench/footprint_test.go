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

// lineCounter counts the lines that come from a replica.
type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte("|")))
	return len(p), nil
}

// BenchmarkLogs has four replicas print a million lines in all.
func BenchmarkLogs(b *testing.B) {
	const replicas, each = 4, 250_000
	r := newDockerRig(b)
	job := r.job("chatty", replicas, fmt.Sprintf(`command: [seq, "%d"]`, each))
	compose := r.compose(replicas, false, "seq", strconv.Itoa(each))
	var byCompose, byTfrun lineCounter
	race("A million log lines", rounds(),
		contender{name: "Compose", work: func() {
			cmd := compose("up")
			cmd.Stdout = &byCompose
			r.run(cmd)
			r.run(compose("down"))
		}},
		contender{"tfrun", func() {
			cmd := r.command(r.tfrun, "up", job)
			cmd.Stdout = &byTfrun
			r.run(cmd)
		}, []string{"Compose"}},
	)
	if stored := strings.Count(r.ok("logs", "chatty"), "\n"); stored != replicas*each || int(byTfrun) != stored*rounds() {
		b.Errorf("tfrun stored %d lines in its last round, and printed %d in all", stored, byTfrun)
	}

	rows := []string{"Lines\tpeak of the supervisor (MiB)\tpeak of logs -f (MiB)"}
	for _, lines := range []int{each / 10, each} {
		id := strings.TrimSpace(r.ok("up", "-d", r.job("lasting", replicas, fmt.Sprintf(`command: [sh, -c, "seq %d; sleep 600"]`, lines))))
		follower := r.command(r.tfrun, "logs", "-f", id)
		r.must(follower.Start())
		for strings.Count(r.ok("logs", id), "\n") < replicas*lines {
			time.Sleep(time.Second)
		}
		rows = append(rows, fmt.Sprintf("%d\t%.1f\t%.1f", replicas*lines, r.memory(r.supervisor(id), "VmHWM"), r.memory(follower.Process.Pid, "VmHWM")))
		r.ok("down", id)
		r.must(follower.Wait())
	}
	table(rows...)
}

// BenchmarkIdle watches the supervisor of 16 sleeping replicas.
func BenchmarkIdle(b *testing.B) {
	const watch, ticksPerSecond = 20 * time.Second, 100
	r := newDockerRig(b)
	id := strings.TrimSpace(r.ok("up", "-d", r.job("idle", 16, `command: [sleep, "600"]`)))
	defer r.ok("down", id)
	for !strings.Contains(r.ok("ps"), "16/16") {
		time.Sleep(time.Second)
	}
	pid := r.supervisor(id)
	ticks := func() (sum float64) {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		r.must(err)
		for _, field := range strings.Fields(string(stat))[13:15] { // user and system time
			n, err := strconv.ParseFloat(field, 64)
			r.must(err)
			sum += n
		}
		return sum
	}
	time.Sleep(time.Second)
	before := ticks()
	time.Sleep(watch)
	table("An idle supervisor of 16 replicas\t", fmt.Sprintf("resident (MiB)\t%.1f", r.memory(pid, "VmRSS")),
		fmt.Sprintf("share of a core (%%)\t%.2f", 100*(ticks()-before)/ticksPerSecond/watch.Seconds()))
}

func (r *rig) supervisor(id string) int {
	paths, err := filepath.Glob("/proc/[0-9]*/cmdline")
	r.must(err)
	for _, path := range paths {
		if args, _ := os.ReadFile(path); bytes.Contains(args, []byte("__supervise")) && bytes.Contains(args, []byte(id)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			return pid
		}
	}
	r.Fatalf("run %s has no supervisor", id)
	return 0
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
