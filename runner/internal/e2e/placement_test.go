package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// virtualNodes makes a node list, from one YAML mapping for each node, the default.
func (f *fixture) virtualNodes(nodes ...string) {
	f.setenv("TFRUN_NODES=" + f.write("nodes.yaml", "nodes:\n- "+strings.Join(nodes, "\n- ")+"\n"))
}

// placed is a role whose pods have some more fields, and exit at once.
func (f *fixture) placed(name string, replicas int, fields string) *replicaSpec {
	return role(name, replicas, "true").with(func(pod *corev1.PodSpec, _ *corev1.Container) { f.must(yaml.UnmarshalStrict([]byte(fields), pod)) })
}

func (s status) nodes() map[string]string {
	nodes := map[string]string{}
	for _, r := range s.Replicas {
		nodes[r.Name] = r.Node
	}
	return nodes
}

func TestGangOnNodesThatAreTooSmallOrTooFull(t *testing.T) {
	const message = "2/4 tasks in gang unschedulable: 0/2 nodes are available, 2 insufficient cpu."
	const shortfall = "it is 420m short"
	gang := job("gang", role("Worker", 4, "true").request("cpu", "2"))
	f := onProcess(t)

	f.virtualNodes("{name: a, capacity: {cpu: 3690m}}", "{name: b, capacity: {cpu: 3890m}}")
	f.contains(f.up(3, gang).stderr, "Unschedulable", "worker-0, worker-1, worker-2, worker-3", message, shortfall)
	f.equal("runs", f.ps("-a"), []string{})

	f.virtualNodes("{name: a, capacity: {cpu: 8}}", "{name: b, capacity: {cpu: 8}}")
	filler := f.detach(job("filler",
		role("Chief", 1, "await finish").request("cpu", "4310m"), role("Worker", 1, "idle").request("cpu", "4110m")))
	f.reaches(filler, "Running")
	id := f.detach(gang)
	s := f.waits(id)
	f.equal("replicas", len(s.Replicas), 4)
	for _, r := range s.Replicas {
		c := conditionOf(r.Conditions, "PodScheduled")
		f.equal(r.Name, []string{r.Phase, c.Status, c.Reason}, []string{"Pending", "False", "Unschedulable"})
		f.contains(c.Message, message, shortfall, filler)
	}
	f.mark("finish")
	f.succeeds(filler, id)
}

func TestSelectorsAffinityAndTaints(t *testing.T) {
	f := onProcess(t)
	f.virtualNodes(
		"{name: reserved, labels: {disk: ssd, zone: east}, taints: [{key: team, value: vision, effect: NoSchedule}]}",
		"{name: east, labels: {disk: ssd, zone: east}}",
		"{name: west, labels: {disk: hdd, zone: west}}")
	const tolerant = "tolerations: [{key: team, value: vision}]\n"
	f.up(0, job("choosy",
		f.placed("Chief", 1, "nodeSelector: {disk: ssd}"),
		f.placed("PS", 1, tolerant+"nodeSelector: {kubernetes.io/hostname: reserved}"),
		f.placed("Worker", 1, `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: NotIn, values: [east]}]}]}}}`)))
	f.equal("nodes", f.status("choosy").nodes(), map[string]string{"chief-0": "east", "ps-0": "reserved", "worker-0": "west"})

	const apart = `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {training.kubeflow.org/job-name: apart}}}]}}`
	f.contains(f.up(3, job("apart", f.placed("Worker", 3, apart))).stderr, "anti-affinity", "taint")
	f.up(0, job("apart", f.placed("Worker", 3, tolerant+apart)))
	used := map[string]int{}
	for _, node := range f.status("apart").nodes() {
		used[node]++
	}
	f.equal("replicas on each node", used, map[string]int{"reserved": 1, "east": 1, "west": 1})

	picky := job("picky", f.placed("Worker", 1, "nodeSelector: {disk: tape}"))
	f.contains(f.up(3, picky).stderr, "nodeSelector")
	// With no node list, selectors are ignored.
	f.setenv("TFRUN_NODES=")
	f.up(0, picky)
}

func TestVirtualNodesSplitTheGPUs(t *testing.T) {
	f := onProcess(t)
	cards := f.fakeGPUs(8)
	f.virtualNodes("{name: a, capacity: {nvidia.com/gpu: 4}}", "{name: b, capacity: {nvidia.com/gpu: 4}}", "{name: plain, capacity: {nvidia.com/gpu: 0}}")
	f.contains(f.up(3, gpuJob("wide", 8)).stderr, "needs 8 on one node")

	f.up(0, job("split", role("Worker", 2, "true").limit(gpu, "4"), role("PS", 1, "idle").request("cpu", "100m")))
	given := map[string][]string{}
	for _, r := range f.status("split").Replicas {
		given[r.Node] = r.GPUs
	}
	f.equal("GPUs by node", given, map[string][]string{"a": cards[:4], "b": cards[4:], "plain": {}})
}

func TestExtendedResourcesAreCounted(t *testing.T) {
	f := onProcess(t)
	amd := func(name, count string) *manifest {
		return job(name, role("Worker", 1, "await finish").limit("amd.com/gpu", count))
	}
	f.contains(f.up(3, amd("undeclared", "1")).stderr, "insufficient amd.com/gpu")
	f.virtualNodes("{name: red, capacity: {amd.com/gpu: 3}}")
	first := f.detach(amd("first", "2"))
	f.reaches(first, "Running")
	second := f.detach(amd("second", "2"))
	f.contains(f.waits(second).Queue.Message, "insufficient amd.com/gpu", first)
	f.equal("what is free", f.nodeReports()[0].Free["amd.com/gpu"], "1")
	f.mark("finish")
	f.succeeds(first, second)
}
