package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/statedir"
	"github.com/tfrun/tfrun/store"
)

// orphaned waits until a run has no supervisor.
func (f *fixture) orphaned(id string) {
	f.Helper()
	f.until("the end of the supervisor of run "+id, func() bool {
		lock, err := statedir.Dir(f.path("state")).Lock(id)
		if errors.Is(err, statedir.ErrHeld) {
			return false
		}
		f.must(errors.Join(err, lock.Close()))
		return true
	})
}

func (f *fixture) killSupervisor(id string) {
	f.Helper()
	f.must(syscall.Kill(f.supervisor(id), syscall.SIGKILL))
	f.orphaned(id)
}

// killAt runs a job with a restart, whose supervisor kills itself at its nth
// mark, and has some command find it. It reports whether there was such a mark.
func (f *fixture) killAt(n int) bool {
	f.Helper()
	name := fmt.Sprint("crash-", n)
	script := func(text string) string { return witnessed(name, "N="+name+"; "+text) }
	m := job(name,
		role("PS", 1, script("say serving; mark $N.serving; idle")),
		role("Worker", 1, script(`for i in 1 2 3; do say step $i; done
			if first $N.tried; then say crashing; exit 7; fi
			await $N.serving; say done`)).restart("OnFailure").limit(gpu, "1"))
	killed := f.path(name + ".killed")
	up := f.prepare(f.binary, "up", "-d", f.file(m))
	up.Env = append(up.Env, fmt.Sprint("TFRUN_KILL_AT=", n), "TFRUN_KILL_FILE="+killed)
	id := strings.TrimSpace(f.launch(up).exits(0).stdout)
	f.orphaned(id)
	f.checkStore()

	commands := [][]string{{"ps"}, {"status", id}, {"nodes"}, {"logs", id}, {"prune", "--older-than", "1h"}, {"events", "bystander"}, {"wait", id}}
	command := commands[n%len(commands)]
	if exists(killed) {
		f.Logf("run %s: killed at mark %d, %s; then %s", id, n, f.read(killed), command[0])
	}
	f.ok(command...)
	f.succeeds(id)
	s := f.status(id)
	f.equal("exit codes", [][]int{s.replica("ps-0").exitCodes(), s.replica("worker-0").exitCodes()}, [][]int{{143}, {7, 0}})
	if f.Failed() {
		f.FailNow()
	}
	return exists(killed)
}

// besideBystander checks that whatever happens meanwhile leaves another run alone.
func (f *fixture) besideBystander(meanwhile func()) {
	f.Helper()
	f.fakeGPUs(2)
	id := f.detach(job("bystander", role("Worker", 1, witnessed("bystander", "mark standing; await finish")).limit(gpu, "1")))
	f.await("standing")
	meanwhile()
	f.mark("finish")
	f.succeeds(id)
}

// fewestMarks is below what any run of killAt's job passes.
const fewestMarks = 36

func TestSupervisorKilledAtEveryStep(t *testing.T) {
	t.Parallel()
	const lanes = 3
	for lane := 1; lane <= lanes; lane++ {
		t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
			f := onProcess(t)
			f.besideBystander(func() {
				n := lane
				for f.killAt(n) {
					n += lanes
				}
				if n <= fewestMarks {
					f.Errorf("the run ended before mark %d", n)
				}
			})
		})
	}
}

func TestSupervisorKilledAtSomeStepsOnDocker(t *testing.T) {
	f := onDocker(t)
	f.besideBystander(func() {
		const seed, stride = 1, 6
		random := rand.New(rand.NewPCG(seed, seed))
		for from := 1; from <= fewestMarks; from += stride {
			f.equal("a kill happened", f.killAt(from+random.IntN(stride)), true)
		}
	})
}

// upUntilRecording starts an `up`, and holds it just before it writes its record, until proceed is called.
func (f *fixture) upUntilRecording(m *manifest, flags ...string) (up *command, id string, proceed func()) {
	f.Helper()
	f.must(f.store().Update(func(*store.Tx) error { return nil }))
	reader, err := os.Open(f.path("state", "state.db"))
	f.must(err)
	f.must(syscall.Flock(int(reader.Fd()), syscall.LOCK_SH))
	up = f.start(append([]string{"up", f.file(m)}, flags...)...)
	f.until("the run's secrets file", func() bool { return len(f.glob("state/live/*.secrets")) > 0 })
	id = strings.TrimSuffix(filepath.Base(f.glob("state/live/*.secrets")[0]), ".secrets")
	return up, id, func() { f.must(reader.Close()) }
}

func TestUpKilledBeforeItsRecord(t *testing.T) {
	f := onProcess(t)
	up, _, proceed := f.upUntilRecording(job("unborn", role("Worker", 1, "true")))
	up.signal(syscall.SIGKILL)
	up.wait()
	proceed()
	f.equal("runs", f.ps("-a"), []string{})
	f.equal("files of live runs", f.glob("state/live/*"), []string{})
}

func TestUpKilledBeforeItsSupervisorStarts(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]store.Phase{"--ephemeral=false": store.Succeeded, "--ephemeral": store.Cancelled} {
		t.Run(flag, func(t *testing.T) {
			f := onProcess(t)
			up, id, proceed := f.upUntilRecording(job("foundling", role("Worker", 1, witnessed("foundling", "mark ran"))), flag)
			// Opening a pipe that nobody reads holds `up` between the record and the supervisor.
			log := statedir.Dir(f.path("state")).SupervisorLog(id)
			f.must(errors.Join(os.MkdirAll(filepath.Dir(log), 0o700), syscall.Mkfifo(log, 0o600)))
			proceed()
			f.until("the record", func() bool { return len(f.checkStore()) == 1 })
			up.signal(syscall.SIGKILL)
			up.wait()
			f.must(os.Remove(log))

			f.ok("ps")
			f.equal("the phase", f.settled(id).Run.Phase, want)
			f.equal("it ran", f.marked("ran"), want == store.Succeeded)
		})
	}
}

func TestRunOutlivesItsUpAndItsSupervisor(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		file := f.file(job("hardy", role("Worker", 1, witnessed("hardy", "say before; await alone; say meanwhile; mark said; await finish; say after"))))
		up := f.start("up", file)
		up.prints("| before")
		id := f.runs()[0]
		up.signal(syscall.SIGKILL)
		up.wait()
		f.killSupervisor(id)
		f.mark("alone")
		f.await("said")

		again := f.start("up", file)
		again.prints("| meanwhile")
		f.mark("finish")
		again.exits(0)
		f.succeeds(id)
		f.equal("runs", f.ps("-a"), []string{id})
	})
}

// Each supervisor is killed in mid-flow, and the next one reads Docker's log the other way: from the file, or the API.
func TestEachLineIsStoredOnceAcrossSupervisors(t *testing.T) {
	const rounds, lines = 4, 5000
	f := onOwnDocker(t)
	id := f.detach(job("chatty", role("Worker", 1, fmt.Sprintf(`for round in $(seq %d); do
		seq %d | sed "s/^/out $round /" & seq %[2]d | sed "s/^/err $round /" >&2; wait; await round$round; done`, rounds, lines))))
	want := map[string][]string{}
	for round := 1; round <= rounds; round++ {
		f.until("the round's first line", func() bool { return strings.Contains(f.ok("logs", id), fmt.Sprintf("out %d 1\n", round)) })
		f.killSupervisor(id)
		f.host.ShowData(t, round%2 == 1)
		f.mark(fmt.Sprint("round", round))
		for line := range lines {
			for _, stream := range []string{"out", "err"} {
				want[stream] = append(want[stream], fmt.Sprintln(stream, round, line+1))
			}
		}
	}
	f.run(0, "wait", id)
	got := map[string][]string{}
	for line := range strings.Lines(f.ok("logs", id, "worker-0")) {
		got[line[:3]] = append(got[line[:3]], line)
	}
	f.equal("the streams", got, want)
}

func TestWaitingJobReapsAnOrphan(t *testing.T) {
	f := onProcess(t)
	f.fakeGPUs(1)
	orphan := f.holder("orphan", 1)
	next := f.waiter("next", 1)
	f.killSupervisor(orphan)
	f.mark("orphan.finish")
	f.mark("next.finish")
	f.succeeds(next, orphan)
}
