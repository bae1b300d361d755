package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tfrun/tfrun/store"
)

// TestSoak is `make soak`: several clients submit mixed jobs for four GPUs,
// while supervisors and clients are killed, and runs cancelled, at random.
func TestSoak(t *testing.T) {
	jobs, _ := strconv.Atoi(os.Getenv("TFRUN_SOAK_JOBS"))
	if jobs == 0 {
		t.Skip("`make soak` runs it")
	}
	t.Run("docker", func(t *testing.T) { onOwnDocker(t).soak(jobs / 5) })
	t.Run("process", func(t *testing.T) { onProcess(t).soak(jobs - jobs/5) })
}

// soakKinds are the jobs. One with no verdict to want may be disturbed so that its fault never fires.
var soakKinds = []struct {
	script, policy string
	flags          []string
	want           store.Phase
}{
	{"say done", "Never", nil, store.Succeeded},
	{"for i in 1 2 3 4 5 6; do say $i; sleep 0.1; done", "Never", []string{"--priority", "1", "--preempt"}, store.Succeeded},
	{"sleep 0.3; say giving up; exit 3", "Never", nil, store.Failed},
	{`first "$JOB.$REPLICA" && exit 1; say recovered`, "OnFailure", nil, store.Succeeded},
	{`first "$JOB.$REPLICA" && exit 137; say recovered`, "ExitCode", []string{"--restart-gang"}, store.Succeeded},
	{`first "$JOB.$REPLICA" && [ $INDEX = 0 ] && say ready && idle; say recovered`, "OnFailure", []string{"--fault", "kill:worker-0,on=ready"}, ""},
	{"say ready; sleep 0.5", "Never", []string{"--fault", "pause:worker-0,for=300ms,on=ready"}, store.Succeeded},
	{"say ready; idle", "Never", []string{"--fault", "evict:worker-0,on=ready"}, ""},
}

func (f *fixture) soak(jobs int) {
	const clients = 5
	f.fakeGPUs(4)
	began, before := time.Now(), f.daemonUsage()
	files := make(chan func(*rand.Rand) string, jobs)
	wants := map[string]store.Phase{}
	for i := range jobs {
		random := rand.New(rand.NewPCG(1, uint64(i)))
		name, kind := fmt.Sprint("soak-", i), soakKinds[random.IntN(len(soakKinds))]
		workers := role("Worker", 1+random.IntN(3), "JOB="+name+"; "+witnessed(name, kind.script)).restart(kind.policy).request("cpu", "200m")
		if random.IntN(3) > 0 {
			workers.limit(gpu, "1")
		}
		args := append([]string{"up", f.file(job(name, workers).set("spec.successPolicy", "AllWorkers").set("spec.runPolicy.activeDeadlineSeconds", 60))}, kind.flags...)
		wants[name] = kind.want
		files <- func(random *rand.Rand) string { return f.disturb(name, args, random) }
	}
	close(files)

	var mu sync.Mutex
	disturbances := map[string]int{}
	var running sync.WaitGroup
	for client := range clients {
		running.Go(func() {
			random := rand.New(rand.NewPCG(2, uint64(client)))
			for submit := range files {
				what := submit(random)
				mu.Lock()
				disturbances[what]++
				mu.Unlock()
			}
		})
	}
	done := make(chan struct{})
	go func() { running.Wait(); close(done) }()
	checks := 0
	for ; !closed(done); checks++ {
		f.checkStore()
		if f.host != nil {
			f.host.ShowData(f, checks%2 == 0) // so that logs are read in both ways
		}
		time.Sleep(time.Second)
	}

	f.ok("ps") // adopts what the last kills left
	f.until("the last runs to end", func() bool { return len(f.ps()) == 0 })
	runs, verdicts := f.checkStore(), map[string]int{}
	for _, run := range runs {
		verdict := run.Run.Verdict
		verdicts[verdict.Reason]++
		if want := wants[run.Run.Name]; want != "" && verdict.Phase != want && verdict.Phase != store.Cancelled {
			f.Errorf("%s should have %s: %s", run.Run.Name, want, verdict.Message)
		}
		f.checkSoakLogs(run)
	}
	f.checkNoCardWasShared(runs)
	f.checkASupervisorDoesNotGrow()
	f.nothingLeft()
	f.equal("files of live runs", slices.Concat(f.glob("state/live/*"), f.glob("state/runs/*/engine")), []string{})
	if !eventually(func() bool { return maps.Equal(f.daemonUsage(), before) }) {
		f.Errorf("the daemon's host had %v, and now has %v", before, f.daemonUsage())
	}
	f.Logf("%d jobs, %d runs, in %s; the store was checked %d times\ndisturbances: %v\nverdicts: %v\nthe daemon's host, before and after: %v",
		jobs, len(runs), time.Since(began).Round(time.Second), checks, disturbances, verdicts, before)
}

// disturb runs one `up`, does something to it after a moment, and says what.
func (f *fixture) disturb(name string, args []string, random *rand.Rand) string {
	tfrun := func(args ...string) { _ = f.prepare(f.binary, args...).Run() } // the run may be over, or not yet there
	what := []string{"none", "none", "none", "kill the supervisor", "kill the supervisor", "kill up", "kill an ephemeral up", "interrupt", "down", "suspend"}[random.IntN(10)]
	if what == "kill an ephemeral up" {
		args = append(slices.Clone(args), "--ephemeral")
	}
	up := f.prepare(f.binary, args...)
	if err := up.Start(); err != nil {
		f.Error(err)
		return what
	}
	defer up.Wait() //nolint:errcheck // the verdicts are read from the store
	time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)

	switch what {
	case "kill the supervisor":
		var runs []store.Run
		_ = f.store().View(func(tx *store.Tx) (err error) { runs, err = tx.RunsNamed(name, ""); return err })
		for pid, args := range f.processes() {
			if len(runs) > 0 && strings.Contains(args, " __supervise ") && strings.Contains(args, runs[0].ID) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	case "kill up", "kill an ephemeral up":
		_ = up.Process.Kill()
	case "interrupt":
		_ = up.Process.Signal(os.Interrupt)
	case "down":
		tfrun("down", name)
	case "suspend":
		tfrun("suspend", name)
		tfrun("resume", name)
	}
	return what
}

// checkSoakLogs allows for a replica that was stopped between printing a line and witnessing it.
func (f *fixture) checkSoakLogs(run storedRun) {
	for _, replica := range run.Replicas {
		said, _ := os.ReadFile(f.path("gates", "said."+run.Run.Name+"."+replica.Name()))
		log := f.ok("logs", run.Run.ID, replica.Name())
		stops := len(slices.DeleteFunc(slices.Clone(replica.Attempts), func(a store.Attempt) bool { return a.Stop == nil }))
		extra := strings.Count(log, "\n") - strings.Count(string(said), "\n")
		if extra < 0 || extra > stops || extra == 0 && log != string(said) || strings.Count(log, "start\n") > len(replica.Attempts) {
			f.Errorf("%s of %s had %d attempts, and said %q, but its log is %q", replica.Name(), run.Run.Name, len(replica.Attempts), said, log)
		}
	}
}

// checkNoCardWasShared goes by the engine's own times for each start and exit.
func (f *fixture) checkNoCardWasShared(runs map[string]storedRun) {
	uses := map[string][]store.Attempt{}
	for _, run := range runs {
		for _, replica := range run.Replicas {
			for _, a := range replica.Attempts {
				for _, card := range a.GPUs {
					uses[card] = append(uses[card], a)
				}
			}
		}
	}
	for card, attempts := range uses {
		slices.SortFunc(attempts, func(a, b store.Attempt) int { return a.StartedAt.Compare(b.StartedAt) })
		for i := 1; i < len(attempts); i++ {
			if attempts[i].StartedAt.Before(attempts[i-1].FinishedAt) {
				f.Errorf("%s had two holders at %s", card, attempts[i].StartedAt)
			}
		}
	}
}
