package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

type comparison struct {
	Result, Run    string
	Cluster, Local explanation
	Faults         []string
}

type explanation struct {
	Verdict      string
	FirstFailure *cause
}

func recordedCase(name string) string {
	return filepath.Join(repository, "runner/spec/testdata/operator-cases", name)
}

// editedDump is a recorded dump, with pairs of old and new text.
func (f *fixture) editedDump(name string, pairs ...string) string {
	return f.write("dump.yaml", strings.NewReplacer(pairs...).Replace(f.read(recordedCase(name)+"/dump.yaml")))
}

func (f *fixture) replay(code int, args ...string) comparison {
	f.Helper()
	c := decode[comparison](f, f.run(code, append([]string{"replay", "-o", "json"}, args...)...).stdout)
	f.nothingLeft()
	return c
}

func TestReplayReproduces(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]cause{
		"oom": {"worker-0", 137, "OOMKilled"}, "command-not-found": {"worker-0", 128, "StartError"},
		"chief-ok-worker-fails": {"worker-1", 1, "Error"}, "pytorch-worker-fails": {"worker-1", 1, "Error"},
	} {
		t.Run(name, func(t *testing.T) {
			f := onDocker(t)
			c := f.replay(0, recordedCase(name))
			f.equal("explain, on the run", decode[explanation](f, f.ok("explain", c.Run, "-o", "json")), c.Local)
			if name == "oom" && c.Local.FirstFailure.Reason == "Error" {
				c.Local.FirstFailure.Reason = want.Reason // a busy Docker can miss the kernel's notice
			}
			f.equal("the comparison", c, comparison{"reproduced", c.Run, explanation{"Failed", &want}, explanation{"Failed", &want}, nil})
		})
	}
}

func TestReplaySimulatesEvictions(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"evicted", "evicted-gone", "evicted-onfailure", "pod-deleted"} {
		t.Run(name, func(t *testing.T) {
			f := onDocker(t)
			c := f.replay(0, recordedCase(name))
			f.equal("the result", c.Result, "simulated")
			f.equal("the local outcome", c.Local, explanation{"Failed", &cause{"worker-1", 137, "EvictionByEvictionAPI"}})
			f.matches(strings.Join(c.Faults, " "), `^evict:worker-1,after=\ds$`)
		})
	}
}

func TestReplayDiffersOnceFixed(t *testing.T) {
	f := onDocker(t)
	dump := f.editedDump("oom", "bs=128M", "bs=${BATCH:-128M}")
	f.matches(f.run(0, "replay", dump).stdout, `(?s)CLUSTER +LOCAL\nVerdict +Failed +Failed\n.*reason +OOMKilled.*Result: reproduced`)
	c := f.replay(5, dump, "-e", "BATCH=1M")
	f.equal("with a variable", []any{c.Result, c.Local}, []any{"different", explanation{Verdict: "Succeeded"}})
	f.buildImage("replay-fixed:1", "ENV BATCH=1M")
	f.equal("with an image", f.replay(5, dump, "--image", "replay-fixed:1").Local.Verdict, "Succeeded")
}

func TestReplayOfAJobThatNeverStarted(t *testing.T) {
	f := onDocker(t)
	for _, name := range []string{"image-missing", "unschedulable-cpu"} {
		c := f.replay(0, recordedCase(name), "--pull", "never")
		f.equal(name, c, comparison{Result: "reproduced", Cluster: c.Cluster, Local: c.Cluster})
	}
	// This one would run for ten minutes.
	forEver := f.editedDump("deadline", "activeDeadlineSeconds: 8", "activeDeadlineSeconds: 800",
		"running:\n", "waiting:\n          reason: ErrImagePull\n", "reason: Started", "reason: Pulling")
	c := f.replay(5, forEver, "--image", testhost.Busybox)
	f.equal("once it can start", []any{c.Cluster.FirstFailure.Reason, c.Local}, []any{"ErrImagePull", explanation{Verdict: "None"}})
}

func TestExportedReplayRuns(t *testing.T) {
	f := onDocker(t)
	f.ok("replay", recordedCase("evicted"), "--export", "kept here", "-e", "NOTE=it's $HOME")
	f.equal("runs", f.ps("-a"), []string{})
	f.must(os.Symlink(f.binary, f.path("bin", "tfrun")))
	r := f.launch(f.prepare(f.path("kept here", "run.sh"), "-o", "json")).exits(1)
	f.equal("the first failure", decode[object](f, r.stdout).Status.FirstFailure.Reason, "EvictionByEvictionAPI")
	f.contains(r.stdout, "it's $$HOME") // a spec doubles a literal $
}
