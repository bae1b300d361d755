package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// finish ends whatever the test left running, then checks what must hold after any test.
func (f *fixture) finish() {
	for _, c := range f.started {
		_ = c.cmd.Process.Kill()
	}
	defer func() {
		// Only a failed test still has any.
		for pid := range f.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		f.checkReports()
	}()
	if f.Failed() {
		for _, id := range f.runs() {
			f.Logf("run %s:\n%s", id, f.start("events", id).wait().text())
		}
	}
	for _, lock := range f.glob("state/live/*.lock") {
		f.start("down", strings.TrimSuffix(filepath.Base(lock), ".lock")).wait()
	}
	f.nothingLeft()
}

// checkReports fails the test if any tfrun had a data race, or a supervisor crashed.
func (f *fixture) checkReports() {
	for _, path := range f.glob("race.*") {
		f.Errorf("%s", f.read(path))
	}
	for _, path := range f.glob("state/runs/*/supervisor.log") {
		f.lacks(f.read(path), "DATA RACE", "panic:", "fatal error:")
	}
}

// nothingLeft checks that none of the fixture's runs has a container, network,
// volume, secrets file or process.
func (f *fixture) nothingLeft() {
	f.Helper()
	for _, id := range f.runs() {
		f.equal("what run "+id+" has in Docker", f.inDocker(id), []string{})
	}
	f.equal("secrets files", f.glob("state/live/*.secrets"), []string{})
	// A supervisor exits just after its last word.
	if !eventually(func() bool { return len(f.processes()) == 0 }) {
		f.Errorf("processes are left: %v", f.processes())
	}
}

// inDocker names a run's containers, networks and volumes.
func (f *fixture) inDocker(id string) (names []string) {
	f.Helper()
	if f.host == nil {
		return nil
	}
	for _, list := range []string{"ps --all --format {{.Names}}", "network ls --format {{.Name}}", "volume ls --format {{.Name}}"} {
		names = append(names, strings.Fields(f.docker(append(strings.Fields(list), "--filter", "label=tfrun.run="+id)...))...)
	}
	return names
}

// runs has the id of each run in the state directory.
func (f *fixture) runs() (ids []string) {
	for _, path := range f.glob("state/runs/*") {
		ids = append(ids, filepath.Base(path))
	}
	return ids
}

func (f *fixture) glob(pattern string) []string {
	paths, err := filepath.Glob(f.path(pattern))
	f.must(err)
	return paths
}

// processes gives, by process id, the command line of each process that the
// fixture's commands led to: their arguments or environment name its state
// directory. It finds none on a system without /proc.
func (f *fixture) processes() map[int]string {
	found := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		args, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline"))
		env, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "environ"))
		if strings.Contains(string(args)+string(env), f.path("state")) {
			found[pid] = strings.ReplaceAll(string(args), "\x00", " ")
		}
	}
	return found
}

// supervisor gives the process id of a live run's supervisor.
func (f *fixture) supervisor(id string) int {
	f.Helper()
	for pid, args := range f.processes() {
		if strings.Contains(args, " __supervise ") && strings.Contains(args, id) {
			return pid
		}
	}
	f.Fatalf("run %s has no supervisor", id)
	return 0
}
