package lifecycle

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/store"
)

func TestMain(m *testing.M) {
	// A default, which -rapid.seed on the command line still overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Whatever exits, and whichever actions are lost, the invariants hold at every
// step, and a cancel always ends with nothing held.
func TestInvariantsUnderChaos(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := rapid.SampledFrom([]string{"Never", "OnFailure", "Always", "ExitCode"})
		pod := rapid.SampledFrom([]string{
			"volumes: []", twoInits,
			"initContainers: [{name: s, image: i, restartPolicy: Always}]",
			"containers: [{name: tensorflow, image: i}, {name: side, image: i}]",
		})
		w := queued(t, fmt.Sprintf("successPolicy: AllWorkers, runPolicy: {backoffLimit: %d}", rapid.IntRange(0, 30).Draw(t, "limit")),
			role("PS", 1, policy.Draw(t, "ps"), pod.Draw(t, "ps pod")),
			role("Worker", rapid.IntRange(1, 3).Draw(t, "workers"), policy.Draw(t, "worker"), pod.Draw(t, "worker pod")))
		w.job.RestartGang = rapid.Bool().Draw(t, "gang")
		w.admit().drop = func() bool { return rapid.IntRange(0, 5).Draw(t, "crash") == 5 }

		for range 60 {
			before := w.record
			live := slices.DeleteFunc(slices.Sorted(maps.Keys(w.containers)), func(name string) bool { return w.containers[name].State != engine.Running })
			if w.now = w.now.Add(time.Second); len(live) > 0 && rapid.IntRange(0, 2).Draw(t, "exit") == 2 {
				w.end(rapid.SampledFrom(live).Draw(t, "victim"), engine.Status{ExitCode: rapid.SampledFrom([]int{0, 1, 137}).Draw(t, "code")})
			}
			w.step()
			w.checkInvariants(before)
		}

		w.drop, w.seen.Desire.Cancel = nil, &store.Cancel{KillAt: w.now}
		if w.settle(); w.record.Run.Live() || len(w.containers) > 0 {
			t.Fatalf("%s still holds %v", w.state(), w.containers)
		}
		for _, r := range w.record.Replicas {
			if !(&replica{Replica: &r}).ended() {
				t.Fatalf("%s", w.state())
			}
		}
	})
}

func (w *world) checkInvariants(before store.Record) {
	w.t.Helper()
	live := map[engine.ID]bool{}
	for name, c := range w.containers {
		slot := c.ID
		slot.Attempt = 0
		if c.State == engine.Running && live[slot] || w.starts[name] > 1 {
			w.t.Fatalf("%s has been started twice", name)
		}
		live[slot] = live[slot] || c.State == engine.Running
	}
	if v := before.Run.Verdict; v != nil && *v != *w.record.Run.Verdict {
		w.t.Fatalf("the verdict changed from %+v", v)
	}
	for i, r := range before.Replicas {
		if r.Phase == store.ReplicaSucceeded && !w.job.RestartGang && w.record.Replicas[i].Phase != r.Phase {
			w.t.Fatalf("%s had succeeded: %s", r.Name(), w.state())
		}
	}
}
