package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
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
	daemon, daemonCPU := r.process("dockerd", r.docker.DockerHost()), map[string]samples{}
	printing := func(name string, up func() *exec.Cmd, after func(), peers ...string) contender {
		return contender{name, func() {
			var printed lineCounter
			before, cmd := r.cpu(daemon), up()
			cmd.Stdout = &printed
			r.run(cmd)
			after()
			daemonCPU[name] = append(daemonCPU[name], r.cpu(daemon)-before)
			if peers != nil && printed != replicas*each {
				b.Errorf("%s printed %d lines", name, printed)
			}
		}, peers}
	}
	tfrun := func(name string, fromFile bool) contender {
		return printing(name, func() *exec.Cmd {
			r.docker.ShowData(b, fromFile)
			return r.command(r.tfrun, "up", job)
		}, func() {}, "Compose")
	}
	contenders := []contender{
		printing("Compose", func() *exec.Cmd { return compose("up") }, func() { r.run(compose("down")) }),
		tfrun("tfrun, from the file", true), tfrun("tfrun, from the API", false),
	}
	race("A million log lines", rounds(), contenders...)
	rows := []string{"The CPU time of dockerd\tmedian (s)\tspread"}
	for _, c := range contenders {
		rows = append(rows, c.name+"\t"+daemonCPU[c.name].String())
	}
	table(rows...)
	var runs struct {
		Items []struct{ Metadata struct{ UID string } }
	}
	r.must(json.Unmarshal([]byte(r.ok("ps", "-a", "-o", "json")), &runs))
	for _, run := range runs.Items {
		if stored := strings.Count(r.ok("logs", run.Metadata.UID), "\n"); stored != replicas*each {
			b.Errorf("a run stored %d lines", stored)
		}
	}
}

// BenchmarkLogMemory compares the memory for a million lines with that for a tenth of them.
func BenchmarkLogMemory(b *testing.B) {
	const replicas = 4
	r := newDockerRig(b)
	rows := []string{"Lines\tfrom the file\tpeak of the supervisor (MiB)\tpeak of logs -f (MiB)"}
	for _, fromFile := range []bool{true, false} {
		r.docker.ShowData(b, fromFile)
		for _, lines := range []int{25_000, 250_000} {
			id := strings.TrimSpace(r.ok("up", "-d", r.job("lasting", replicas, fmt.Sprintf(`command: [sh, -c, "seq %d; sleep 600"]`, lines))))
			follower := r.command(r.tfrun, "logs", "-f", id)
			r.must(follower.Start())
			for strings.Count(r.ok("logs", id), "\n") < replicas*lines {
				time.Sleep(time.Second)
			}
			rows = append(rows, fmt.Sprintf("%d\t%t\t%.1f\t%.1f", replicas*lines, fromFile, r.memory(r.supervisor(id), "VmHWM"), r.memory(follower.Process.Pid, "VmHWM")))
			r.ok("down", id)
			r.must(follower.Wait())
		}
	}
	table(rows...)
}
