package replay

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner"
)

// What the recordings staged, but their dumps don't show.
var (
	noExitCode = []string{"evicted", "evicted-gone", "evicted-onfailure", "pod-deleted", "exitcode-init-fails"}
	podIsGone  = []string{"evicted-gone", "evicted-onfailure", "pod-deleted"}
)

func TestRecordedCases(t *testing.T) {
	dirs, _ := filepath.Glob(recorded + "/*")
	if len(dirs) == 0 {
		t.Fatal("no cases")
	}
	for _, dir := range dirs {
		name := filepath.Base(dir)
		t.Run(name, func(t *testing.T) {
			var want struct {
				Verdict      string
				FirstFailure *Failure
				Attempts     map[string]int
			}
			must(t, json.Unmarshal([]byte(read(t, dir, "expect.json")), &want))
			if want.Verdict == "Rejected" {
				_, err := Open(dir+"/dump.yaml", nil, "")
				equal(t, "the exit code", runner.ExitCode(err), 2)
				contains(t, err.Error(), "kubectl get")
				return
			}
			got := open(t, dir).Report
			if slices.Contains(noExitCode, name) {
				want.FirstFailure.ExitCode = nil
			}
			if slices.Contains(podIsGone, name) {
				want.FirstFailure.Reason = "Deleted"
				contains(t, fmt.Sprint(got.FirstFailure.Notes), "can't tell an eviction")
			}
			equal(t, "the outcome", got.Verdict+" "+brief(got.FirstFailure), want.Verdict+" "+brief(want.FirstFailure))
			attempts := map[string]int{}
			for _, lane := range got.Replicas {
				if attempts[lane.Name] = 0; lane.Final() != nil && lane.Final().Main {
					attempts[lane.Name] = lane.Final().Number
					equal(t, "that "+lane.Name+" has a log", lane.Final().Log != nil, !slices.Contains(podIsGone, name) || lane.Name != "worker-1")
				}
			}
			equal(t, "the attempts", attempts, want.Attempts)
			for _, entry := range got.Timeline {
				contains(t, entry.Source, "dump.yaml:")
			}
		})
	}
}

func TestStallsAreExplained(t *testing.T) {
	for name, words := range map[string]string{"deadline": "only when a pod changes", "deadline-late-event": "ran into its deadline", "plain-sidecar": "sidecar of worker-0"} {
		contains(t, fmt.Sprint(open(t, recorded+"/"+name).Report.Notes), words)
	}
}

const (
	refused = "UnavailableError: failed to connect to all addresses: Connection refused"
	started = "Started container tensorflow"
	stopped = "Stopping container tensorflow"
)

func disruption(reason string, second int) string {
	return fmt.Sprintf(`status: {conditions: [{type: DisruptionTarget, status: "True", reason: %s, lastTransitionTime: %q}]}`, reason, at(second))
}

func waiting(reason, message string) string {
	return fmt.Sprintf(`state: {waiting: {reason: %s, message: %q}}`, reason, message)
}

func unscheduled(reason string) string {
	return fmt.Sprintf(`status: {conditions: [{type: PodScheduled, status: "False", reason: %s, lastTransitionTime: %q}]}`, reason, at(0))
}

func TestCauses(t *testing.T) {
	two := func(failed int) *cluster { return newCluster(2, "Never", failed) }
	crash := func(second int) string { return exited(1, "Error", second) }
	stamp := func(second int, fraction, text string) string {
		return strings.TrimSuffix(at(second), "Z") + fraction + "Z " + text
	}
	for _, c := range []struct {
		name string
		dump *cluster
		// want is the first failure, says is part of its notes or message, and inject is what a replay would.
		want, says, inject string
	}{
		{"a failed probe", two(21).pod(0, running(1)).pod(1, exited(137, "Error", 20)).
			event(1, 10, "Unhealthy", "Liveness probe failed: HTTP 500").event(1, 18, "Killing", "Container tensorflow failed liveness probe"),
			"worker-1 137 Unhealthy", "HTTP 500", ""},
		{"a probe that failed once, before a crash", two(21).pod(1, crash(20)).event(1, 10, "Unhealthy", "Liveness probe failed"),
			"worker-1 1 Error", "", ""},
		{"a probe's kill, restarted in place", newCluster(1, "OnFailure", 0).
			pod(0, running(20)+", restartCount: 1, "+strings.Replace(exited(143, "Error", 20), "state", "lastState", 1)).
			event(0, 20, "Killing", "Container tensorflow failed startup probe, will be restarted"),
			"worker-0 143 Unhealthy", "startup", ""},
		{"a failed init container", two(6).pod(0, running(1)).
			pod(1, waiting("PodInitializing", ""), "status: {phase: Failed, initContainerStatuses: [{name: fetch, "+exited(2, "Error", 5)+"}]}"),
			"worker-1 2 Error", "fetch", ""},
		{"a preempted pod that is gone", two(30).pod(0, running(1)).event(1, 1, "Started", started).
			event(1, 30, "Preempted", "Preempted by pod 1234 on node a").event(1, 30, "Killing", stopped),
			"worker-1 ? Preempted", "pod 1234", "evict:worker-1,after=29s"},
		{"a preempted pod that exits slowly", two(30).pod(0, crash(32)).log(0, refused).pod(1, exited(143, "Error", 40), disruption("PreemptionByScheduler", 30)),
			"worker-1 143 PreemptionByScheduler", "", "evict:worker-1,after=29s"},
		{"node pressure", two(901).pod(0, running(1)).
			pod(1, exited(137, "Error", 900), disruption("TerminationByKubelet", 901), "status: {reason: Evicted, message: 'The node was low on resource: memory.'}"),
			"worker-1 137 Evicted", "low on resource", "kill:worker-1,after=1m0s"},
		{"a lost node, noticed after its peer died", two(21).pod(0, crash(20)).log(0, refused).
			pod(1, running(1), `status: {conditions: [{type: Ready, status: "False"}]}`).event(1, 60, "NodeNotReady", "Node is not ready"),
			"worker-1 ? NodeNotReady", "worker-0 died no later", "evict:worker-1,after=59s"},
		{"a lost node, from the node", two(0).pod(0, running(1)).pod(1, running(1), "spec: {nodeName: b}").
			add(parse(`{kind: Node, metadata: {name: b}, status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: %q}]}}`, at(9))),
			"worker-1 ? NodeNotReady", "node b", "evict:worker-1,after=8s"},
		{"a lost node whose pod is gone", two(340).pod(0, running(1)).event(1, 1, "Started", started).
			event(1, 40, "NodeNotReady", "Node is not ready").event(1, 340, "TaintManagerEviction", "Marking for deletion Pod ml/train-worker-1"),
			"worker-1 ? NodeNotReady", "", "evict:worker-1,after=39s"},
		{"a node that came back", two(91).pod(0, crash(90)).pod(1, running(1)).event(1, 40, "NodeNotReady", "Node is not ready"),
			"worker-0 1 Error", "", ""},
		{"a missing ConfigMap", two(0).pod(0, running(1)).pod(1, waiting("CreateContainerConfigError", `configmap "settings" not found`)),
			"worker-1 ? CreateContainerConfigError", "settings", ""},
		{"a missing ConfigMap in a volume", two(0).pod(1, waiting("ContainerCreating", "")).event(1, 0, "Scheduled", "").
			event(1, 1, "FailedMount", `MountVolume.SetUp failed for volume "v" : configmap "settings" not found`),
			"worker-1 ? FailedMount", "settings", ""},
		{"a wait that ended", two(0).pod(1, waiting("ContainerCreating", "")).event(1, 0, "FailedScheduling", "0/1 nodes").event(1, 5, "Scheduled", ""),
			"none", "", ""},
		{"a gang of which one doesn't fit", two(0).pod(0, "", unscheduled("Schedulable")).pod(1, "", unscheduled("Unschedulable")),
			"worker-1 ? Unschedulable", "", ""},
		{"a gang with no pods", two(0).add(parse(`{kind: PodGroup, metadata: {name: train, namespace: ml},
			status: {conditions: [{type: Unschedulable, status: "True", message: "2/2 tasks in gang unschedulable"}]}}`)),
			"worker-0 ? Unschedulable", "2/2 tasks", ""},
		{"a quota", two(0).event(-1, 0, "FailedCreatePod", "Error creating: exceeded quota"), "worker-0 ? FailedCreatePod", "quota", ""},
		{"a tie", two(10).pod(0, crash(9)).pod(1, crash(9)), "worker-0 1 Error =worker-1", "It is a tie", ""},
		{"a tie with logs that have no times", two(10).pod(0, crash(9)).pod(1, crash(9)).log(0, "KeyError").log(1, "ValueError"),
			"worker-0 1 Error =worker-1", "It is a tie", ""},
		{"a tie that the logs' times order", two(10).pod(0, crash(9)).pod(1, crash(9)).log(0, stamp(9, ".7", "KeyError")).log(1, stamp(9, ".2", "ValueError")),
			"worker-1 1 Error", "times in the logs", ""},
		{"a tie that a lost connection orders", two(10).pod(0, crash(9)).pod(1, crash(9)).log(0, refused).log(1, refused+"\nstep 1\nValueError: x"),
			"worker-1 1 Error", "lost connection", ""},
		{"a culprit that is slow to exit", two(10).pod(0, crash(9)).pod(1, exited(137, "OOMKilled", 12)).log(0, refused),
			"worker-1 137 OOMKilled", "consequence", ""},
		{"a lost database is no lost peer", two(10).pod(0, crash(9)).pod(1, crash(10)).log(0, "redis.ConnectionError: Connection refused").log(1, "ValueError"),
			"worker-0 1 Error", "", ""},
		{"a late start", two(21).pod(0, crash(20)).log(0, refused).pod(1, running(41)), "worker-0 1 Error", "worker-1, which started late", "delay:worker-1,for=40s"},
		{"a late start that is not to blame", two(21).pod(0, crash(20)).log(0, "ValueError").pod(1, running(41)), "worker-0 1 Error", "", ""},
		{"pods that the operator cleaned up", two(10).event(0, 1, "Started", started).event(1, 1, "Started", started).
			event(-1, 10, "OOMKilled", "Error pod train-worker-1 container tensorflow exitCode: 137 terminated message: ").
			event(-1, 10, "SuccessfulDeletePod", "Deleted pod: train-worker-0").event(-1, 10, "SuccessfulDeletePod", "Deleted pod: train-worker-1").event(0, 10, "Killing", stopped),
			"worker-1 137 OOMKilled", "operator's event", ""},
		{"an eviction among pods that were cleaned up", two(10).event(0, 1, "Started", started).event(1, 1, "Started", started).event(1, 10, "Killing", stopped).
			event(-1, 10, "SuccessfulDeletePod", "Deleted pod: train-worker-0").event(-1, 10, "SuccessfulDeletePod", "Deleted pod: train-worker-1").event(0, 10, "Killing", stopped),
			"worker-1 ? Deleted =worker-0", "can't tell", "evict:worker-1,after=9s"},
		{"a deletion after the verdict", two(10).pod(0, crash(9)).event(1, 1, "Started", started).event(1, 50, "Killing", stopped), "worker-0 1 Error", "", ""},
		{"an earlier job of the same name", two(10).pod(0, running(1)).pod(1, crash(9)).
			event(0, -60, "Started", started, "involvedObject: {uid: old}").event(0, 0, "Killing", stopped, "involvedObject: {uid: old}").
			event(-1, -30, "Error", "Error pod train-worker-0 container tensorflow exitCode: 3 terminated message: ", "involvedObject: {uid: oldjob}"),
			"worker-1 1 Error", "", ""},
		{"a crash loop whose events have expired", newCluster(1, "OnFailure", 0).
			pod(0, waiting("CrashLoopBackOff", "")+", restartCount: 2000000000, "+strings.Replace(exited(137, "OOMKilled", 20), "state", "lastState", 1)),
			"worker-0 137 OOMKilled", "earlier attempts", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			incident := c.dump.open(t)
			first := incident.Report.FirstFailure
			if equal(t, "the first failure", brief(first), c.want); first != nil {
				contains(t, fmt.Sprint(first.What, first.Message, first.Notes), c.says)
			}
			rerun, err := incident.Rerun(runner.Request{}, false)
			must(t, err)
			equal(t, "the faults", strings.Join(rerun.Request.Faults, " "), c.inject)
		})
	}
}

func TestPreviousLogGoesWithItsAttempt(t *testing.T) {
	equal(t, "the last lines", open(t, recorded+"/onfailure-backoff1").Report.FirstFailure.LastLines, []string{"attempt 1"})
}

func TestPeersAreConsequences(t *testing.T) {
	report := open(t, recorded+"/cascade").Report
	equal(t, "their number", len(report.Consequences), 3)
	for _, entry := range report.Consequences {
		contains(t, fmt.Sprint(entry.What, entry.Source, entry.Inferred), "lost its connection", "cascade-"+entry.Replica+".log:3", "true")
	}
}

func TestOnlyBothEndsOfEndlessEventsCount(t *testing.T) {
	c := newCluster(1, "Never", 9).pod(0, exited(1, "Error", 8))
	for i := range 1010 {
		c.event(0, 2, "Noise", fmt.Sprint("number ", i, "."))
	}
	report := c.open(t).Report
	equal(t, "the first failure", brief(report.FirstFailure), "worker-0 1 Error")
	contains(t, fmt.Sprint(report.Notes), "worker-0 has 1010 events")
	equal(t, "the events shown", strings.Count(fmt.Sprint(report.Timeline), "Noise"), 1000)
}
