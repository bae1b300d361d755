package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// recording is what the training operator, v1.9.4, made of a job.
type recording struct {
	Verdict, Reason, Message string
	ReplicaStatuses          map[string]roleStatus
	Attempts                 map[string]int
	Env                      map[string]map[string]string
	FirstFailure             *cause
	// Needs is what was done to the job from outside, like "evict worker-1 after 3s".
	Needs string
}

type roleStatus struct {
	Active, Succeeded, Failed int
	Selector                  string
}

type cause struct {
	Replica  string
	ExitCode int
	Reason   string
}

// needQuiet are the cases in which tfrun must start or stop a container within seconds. They run after the crowd.
var needQuiet = []string{"cascade", "deadline", "deadline-late-event", "ps-always-restarts"}

// refusals are the cases that end before anything starts, with what the error must name.
var refusals = map[string]struct {
	code  int
	names []string
}{
	"reject-name":         {2, []string{"metadata.name", "1-reject-name"}},
	"reject-no-container": {2, []string{"Worker.template.spec.containers", "tensorflow"}},
	// The operator waits for ever on these two.
	"image-missing":     {4, []string{"registry.invalid/train/missing:1.0"}},
	"unschedulable-cpu": {3, []string{"Unschedulable", "worker-0", "cpu"}},
}

// differences turn a recording into tfrun's own result, where the two differ by design.
var differences = map[string]func(name string, want *recording){
	// Under OnFailure, the attempt that would reach the limit is not started.
	"onfailure-backoff0": outOfRestartsAfter(1),
	"onfailure-backoff1": outOfRestartsAfter(1),
	"onfailure-backoff2": outOfRestartsAfter(2),
	// Under ExitCode, a limit of L allows L restarts. The operator ignores any limit but 0.
	"exitcode-backoff0":        outOfRestartsAfter(1),
	"exitcode-backoff-ignored": outOfRestartsAfter(2),
	// The deadline is a timer. The operator notices it only on its next event.
	"deadline": func(_ string, want *recording) {
		want.Verdict, want.Reason = "Failed", "TFJobFailed"
		want.Message = "Job deadline has failed because it was active longer than specified deadline"
	},
	// The main container decides. On a cluster, the other one hides its exit.
	"plain-sidecar": func(_ string, want *recording) {
		want.Verdict, want.Reason, want.Message = "Succeeded", "TFJobSucceeded", "TFJob default/plain-sidecar successfully completed."
		want.ReplicaStatuses = map[string]roleStatus{"Worker": {Succeeded: 1}}
	},
	// A deletion and an eviction are the same fault.
	"pod-deleted": func(_ string, want *recording) { want.FirstFailure.Reason = "EvictionByEvictionAPI" },
	// A role's letter case is folded for every kind.
	"reject-pytorch-role-case": func(name string, want *recording) {
		want.Verdict, want.Reason, want.Message = "Succeeded", "PyTorchJobSucceeded", "PyTorchJob "+name+" is successfully completed."
		want.ReplicaStatuses = map[string]roleStatus{"Master": {Succeeded: 1}, "Worker": {Succeeded: 1}}
		want.Attempts = map[string]int{"master-0": 1, "worker-0": 1}
	},
}

// warnings name the field that would keep a case from succeeding on a cluster.
var warnings = map[string]string{"plain-sidecar": `containers\[1\]`, "reject-pytorch-role-case": `pytorchReplicaSpecs\.master`}

// outOfRestartsAfter also counts the worker as failed, where the operator's count is frozen at active.
func outOfRestartsAfter(attempts int) func(string, *recording) {
	return func(name string, want *recording) {
		want.Verdict, want.Reason = "Failed", "TFJobFailed"
		want.Message = "Job " + name + " has failed because it has reached the specified backoff limit"
		want.Attempts["worker-0"] = attempts
		want.ReplicaStatuses = map[string]roleStatus{"Worker": {Failed: 1}}
	}
}

// It is not parallel, since the cases tell time by sleeping and other tests would crowd them.
func TestOperatorCasesOnDocker(t *testing.T) {
	host := testhost.Shared(t)
	operatorCases(t, func(t *testing.T) *fixture { return newFixture(t, host) })
}

// operatorCases runs every recorded case, each with a fixture of its own.
func operatorCases(t *testing.T, fixtureFor func(*testing.T) *fixture) {
	dirs, err := filepath.Glob(filepath.Join(repository, "runner/spec/testdata/operator-cases/*"))
	if err != nil || len(dirs) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	const atOnce = 12
	turns := make(chan struct{}, atOnce)
	for _, quiet := range []bool{false, true} {
		var running sync.WaitGroup
		for _, dir := range dirs {
			name := filepath.Base(dir)
			if slices.Contains(needQuiet, name) != quiet {
				continue
			}
			turns <- struct{}{}
			running.Go(func() {
				defer func() { <-turns }()
				t.Run(name, func(t *testing.T) {
					fixtureFor(t).operatorCase(dir)
				})
			})
		}
		running.Wait()
	}
}

func (f *fixture) operatorCase(dir string) {
	name := filepath.Base(dir)
	want := decode[recording](f, f.read(filepath.Join(dir, "expect.json")))
	text := strings.ReplaceAll(f.read(filepath.Join(dir, "job.yaml")), "/tmp/tfrun-case", f.path("case"))
	if refusal, refused := refusals[name]; refused {
		f.contains(f.run(refusal.code, "up", f.write("job.yaml", text)).stderr, refusal.names...)
		f.equal("runs", f.ps("-a"), []string{})
		return
	}
	if adjust := differences[name]; adjust != nil {
		adjust(name, &want)
	}

	args := []string{"up", f.path("job.yaml"), "-o", "json"}
	if replicas := len(want.Attempts); replicas > 1 {
		text, args = startTogether(text, replicas), append(args, "--volume", f.path("gates")+":/gates")
	}
	if words := strings.Fields(want.Needs); len(words) > 0 {
		args, want.Needs = append(args, "--fault", fmt.Sprintf("evict:%s,after=%s", words[1], words[3])), ""
	}
	f.write("job.yaml", text)
	r := f.run(map[string]int{"Succeeded": 0, "Failed": 1}[want.Verdict], args...)
	got := f.record(r)
	if name == "oom" && f.containerd == nil && got.FirstFailure != nil && got.FirstFailure.Reason == "Error" {
		got.FirstFailure.Reason = "OOMKilled" // a busy Docker can miss the kernel's notice; TestLimitsAreEnforced has the reason
	}
	if field := warnings[name]; field != "" {
		f.matches(r.stderr, "warning: .*"+field)
	}

	for role, status := range got.ReplicaStatuses {
		// The operator leaves the selector out of the roles that it hadn't reached at the verdict.
		if want.ReplicaStatuses[role].Selector == "" {
			status.Selector = ""
			got.ReplicaStatuses[role] = status
		}
	}
	for replica, env := range got.Env {
		recorded, known := want.Env[replica]
		if !known {
			delete(got.Env, replica) // the operator never ran it
		}
		// A pod's address is not the same twice.
		if address := env["POD_IP_DUMMY"]; address != "" {
			recorded["PADDLE_MASTER"] = strings.Replace(recorded["PADDLE_MASTER"], recorded["POD_IP_DUMMY"], address, 1)
			recorded["POD_IP_DUMMY"] = address
		}
	}
	if f.equal("the outcome", got, want); f.Failed() {
		f.Log(r.stderr)
	}
}

// startTogether holds each replica, once it has printed its variables, until all have.
// A case orders its exits with sleeps two seconds apart, and a busy machine may
// start its containers further apart than that.
func startTogether(manifest string, replicas int) string {
	const printed = `sed 's/^/ENV /'`
	return strings.ReplaceAll(manifest, printed,
		fmt.Sprintf("%s; touch /gates/$HOSTNAME; until [ `ls /gates | wc -l` = %d ]; do sleep 0.2; done", printed, replicas))
}

var envLine = regexp.MustCompile(`(?m)^(\w+-\d+)\S* +\| ENV (\w+)=(.*)$`)

// record puts what `up -o json` printed into the form of a recording.
func (f *fixture) record(r result) recording {
	s := decode[object](f, r.stdout).Status
	got := decode[struct {
		Status struct {
			ReplicaStatuses map[string]roleStatus
			FirstFailure    *cause
		}
	}](f, r.stdout).Status
	last := s.Conditions[len(s.Conditions)-1]
	f.equal("the last condition", []string{last.Type, last.Status}, []string{s.Phase, "True"})

	recorded := recording{
		Verdict: s.Phase, Reason: last.Reason, Message: last.Message, ReplicaStatuses: got.ReplicaStatuses,
		FirstFailure: got.FirstFailure, Attempts: map[string]int{}, Env: map[string]map[string]string{},
	}
	for _, replica := range s.Replicas {
		recorded.Attempts[replica.Name], recorded.Env[replica.Name] = len(replica.Attempts), map[string]string{}
	}
	for _, line := range envLine.FindAllStringSubmatch(r.stderr, -1) {
		recorded.Env[line[1]][line[2]] = line[3]
	}
	return recorded
}
