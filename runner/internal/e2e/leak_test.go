package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/statedir"
)

// checkASupervisorDoesNotGrow compares one that has had few attempts with one that has had many.
func (f *fixture) checkASupervisorDoesNotGrow() {
	// A leak adds one or more for each attempt. Idle connections, and a probe that is running, add a few.
	const replicas, few, many, slack = 3, 2, 32, 25
	youngGoroutines, youngFiles := f.supervisorUsage(replicas, few)
	goroutines, files := f.supervisorUsage(replicas, many)
	report := f.Logf
	if goroutines > youngGoroutines+slack || files > youngFiles+slack {
		report = f.Errorf
	}
	report("a supervisor has %d goroutines and %d open files after %d attempts, and %d and %d after %d",
		youngGoroutines, youngFiles, replicas*few, goroutines, files, replicas*many)
}

// supervisorUsage takes one supervisor through so many starts of its gang.
func (f *fixture) supervisorUsage(replicas, starts int) (goroutines, files int) {
	name := fmt.Sprint("lasting-", starts)
	id := f.detach(job(name, role("Worker", replicas, "echo up; idle").with(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}}
	})))
	pid := f.supervisor(id)
	for start := 1; start <= starts; start++ {
		if start > 1 {
			if f.host != nil {
				f.host.ShowData(f, start%2 == 0)
			}
			f.ok("suspend", id)
			f.ok("resume", id)
		}
		f.until("the gang's start", func() bool { return strings.Count(f.ok("logs", id), "up\n") == start*replicas })
	}
	time.Sleep(time.Second)
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	f.must(err)
	f.must(syscall.Kill(pid, syscall.SIGQUIT)) // on which Go prints each goroutine
	f.orphaned(id)
	goroutines = len(regexp.MustCompile(`(?m)^goroutine \d+ `).FindAllString(f.read(statedir.Dir(f.path("state")).SupervisorLog(id)), -1))
	f.equal("the goroutines were printed", goroutines > 0, true)
	f.ok("down", id)
	return goroutines, len(open)
}

// daemonUsage counts what a leak on Docker would add to: an open stream shows as an event listener.
func (f *fixture) daemonUsage() map[string]int {
	if f.host == nil {
		return nil
	}
	links, err := f.host.Command("ip", "-o", "link").Output()
	f.must(err)
	usage := map[string]int{"interfaces": strings.Count(string(links), "\n")}
	for _, kind := range []string{"container", "volume", "network"} {
		args := []string{kind, "ls", "--quiet"}
		if kind == "container" {
			args = append(args, "--all")
		}
		usage[kind+"s"] = len(strings.Fields(f.docker(args...)))
	}
	listeners, root, _ := strings.Cut(f.docker("info", "--format", "{{.NEventsListener}} {{.DockerRootDir}}"), " ")
	usage["event listeners"], _ = strconv.Atoi(listeners)
	paths, _ := os.ReadDir("/proc")
	for _, entry := range paths {
		if args, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline"); strings.Contains(string(args), "--data-root") && strings.Contains(string(args), root) {
			mounts, _ := os.ReadFile("/proc/" + entry.Name() + "/mountinfo")
			usage["mounts"] = strings.Count(string(mounts), "\n")
		}
	}
	return usage
}
