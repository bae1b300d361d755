package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tfrun/tfrun/store"
)

// BenchmarkHistory sets a store of 10,000 finished runs, all of one name, against a store of one.
func BenchmarkHistory(b *testing.B) {
	r := newRig(b)
	job := r.job("again", 4, `command: ["true"]`)
	in := func(dir string, args ...string) func() {
		return func() { r.ok(append(args, "--state-dir", filepath.Join(r.dir, dir))...) }
	}
	up := []string{"up", job, "--engine", "process"}
	in("empty", up...)()
	in("full", up...)()
	r.must(store.New(filepath.Join(r.dir, "full", "state.db")).Update(func(tx *store.Tx) error {
		runs, err1 := tx.AllRuns()
		record, err2 := tx.Record(runs[0].ID)
		events, err3 := tx.Events(runs[0].ID, 0)
		var setup json.RawMessage
		err := errors.Join(err1, err2, err3, tx.Setup(runs[0].ID, &setup))
		for i := 0; i < 10_000 && err == nil; i++ {
			record.Run.ID = fmt.Sprintf("1%09d", i)
			err = tx.Create(&record, setup, events)
		}
		return err
	}))
	race("10,000 finished runs", 5*rounds(),
		contender{name: "ps, none", work: in("empty", "ps")},
		contender{"ps", in("full", "ps"), []string{"ps, none"}},
		contender{name: "up, none", work: in("empty", up...)},
		contender{"up", in("full", up...), []string{"up, none"}},
	)
}

// BenchmarkPlan has a PyTorchJob, since each TF_CONFIG lists all replicas, and so that output grows with the square.
func BenchmarkPlan(b *testing.B) {
	r := newRig(b)
	r.tenfold("plan of 2,000 replicas on 500 nodes", func(tenths int) []string {
		var nodes strings.Builder
		nodes.WriteString("nodes:\n")
		for i := range 50 * tenths {
			fmt.Fprintf(&nodes, "  - {name: n%d, capacity: {cpu: %d, memory: 256Gi, nvidia.com/gpu: 8}}\n", i, 32+i%7)
		}
		role := "{replicas: %d, template: {spec: {containers: [{name: pytorch, image: i, resources: {limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 2}}}]}}}"
		job := fmt.Sprintf("apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nmetadata: {name: big}\nspec:\n  pytorchReplicaSpecs:\n    Master: "+role+"\n    Worker: "+role+"\n", 1, 200*tenths-1)
		return []string{"plan", r.write(fmt.Sprint("job", tenths), job), "--nodes", r.write(fmt.Sprint("nodes", tenths), nodes.String()), "-o", "json"}
	})
}

// BenchmarkExplain has a recorded failure, among copies of other jobs' objects and with longer logs, half each.
func BenchmarkExplain(b *testing.B) {
	r := newRig(b)
	read := func(path string) string {
		data, err := os.ReadFile(filepath.Join("../../spec/testdata/operator-cases", path))
		r.must(err)
		return string(data)
	}
	r.tenfold("explain of a 100 MiB dump", func(tenths int) []string {
		dir, half := fmt.Sprint("dump", tenths), tenths*5<<20
		r.must(os.MkdirAll(filepath.Join(r.dir, dir, "logs"), 0o755))
		var objects strings.Builder
		objects.WriteString(read("cascade/dump.yaml"))
		for other := read("tf-ps-worker/dump.yaml"); objects.Len() < half; {
			objects.WriteString("---\n" + strings.ReplaceAll(other, "tf-ps-worker", fmt.Sprint("other", objects.Len())))
		}
		r.write(dir+"/dump.yaml", objects.String())
		const line = "step 1 loss 0.52\n"
		for i := range 4 {
			name := fmt.Sprintf("/logs/cascade-worker-%d.log", i)
			r.write(dir+name, strings.Repeat(line, half/4/len(line))+read("cascade"+name))
		}
		return []string{"explain", filepath.Join(r.dir, dir), "-o", "json"}
	})
}

// tenfold sets a command against the same on a tenth of the input.
func (r *rig) tenfold(title string, args func(tenths int) []string) {
	peaks := map[int]samples{}
	work := func(tenths int) func() {
		args := args(tenths)
		return func() {
			peaks[tenths] = append(peaks[tenths], r.peakMemory(args))
		}
	}
	race(title, rounds(), contender{name: "a tenth", work: work(1)}, contender{"the whole", work(10), []string{"a tenth"}})
	table("Its peak memory\tmedian (MiB)\tspread", "a tenth\t"+peaks[1].String(),
		fmt.Sprintf("the whole\t%s\t%.2f of a tenth", peaks[10], peaks[10].median()/peaks[1].median()))
}

// peakMemory runs tfrun, and gives its peak in MiB. The figure in its rusage would include this process's own.
func (r *rig) peakMemory(args []string) (peak float64) {
	cmd := r.command(r.tfrun, args...)
	r.must(cmd.Start())
	for {
		now, alive := memoryOf(cmd.Process.Pid, "VmHWM")
		if !alive {
			r.must(cmd.Wait())
			return peak
		}
		peak = now
		time.Sleep(2 * time.Millisecond)
	}
}
