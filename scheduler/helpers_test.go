package scheduler

import (
	"flag"
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestMain seeds the property tests. -rapid.seed=0 makes them random.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func res(cpus, gpus int) Resources { return Resources{CPU: int64(cpus) * 1000, GPU: int64(gpus)} }

// node is a machine of its own, whose cards are called a0, a1 and so on.
func node(name string, capacity Resources) Node {
	n := Node{Name: name, Machine: name, Capacity: capacity}
	for i := range capacity[GPU] {
		n.GPUs = append(n.GPUs, fmt.Sprint(name, i))
	}
	return n
}

func role(name string, replicas int, requests Resources, rules *Rules) []Task {
	tasks := make([]Task, replicas)
	for i := range tasks {
		labels := map[string]string{"role": name, "index": fmt.Sprint(i)}
		tasks[i] = Task{Name: fmt.Sprint(name, "-", i), Requests: requests, Labels: labels, Rules: rules}
	}
	return tasks
}

func gang(id string, sequence int, nodes []Node, roles ...[]Task) Gang {
	g := Gang{ID: id, Name: id, Namespace: "default", Sequence: uint64(sequence), Nodes: nodes}
	for _, tasks := range roles {
		g.Tasks = append(g.Tasks, tasks...)
	}
	return g
}

func workers(id string, sequence int, nodes []Node, replicas int, requests Resources) Gang {
	return gang(id, sequence, nodes, role("worker", replicas, requests, nil))
}

func held(id, node string, resources Resources, cards ...string) Holding {
	return Holding{Gang: id, Holder: id, Node: node, Machine: node, Namespace: "default", Resources: resources, GPUs: cards}
}

func apartFrom(role string) *Rules {
	term := corev1.PodAffinityTerm{
		TopologyKey:   corev1.LabelHostname,
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"role": role}},
	}
	return &Rules{Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term},
	}}}
}

func antiTerm(r *Rules) *corev1.PodAffinityTerm {
	return &r.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
}

func alone(g Gang, holdings ...Holding) Decision { return Schedule(holdings, []Gang{g})[g.ID] }

// outcome reads like "a:a0,a1 b", with a word for each task; or "waits", or "impossible".
func outcome(d Decision) string {
	switch {
	case d.Impossible:
		return "impossible"
	case d.Placement == nil:
		return "waits"
	}
	text := ""
	for _, h := range d.Placement {
		text += " " + h.Node
		for i, uuid := range h.GPUs {
			text += string(":,"[min(i, 1)]) + uuid
		}
	}
	return text[1:]
}
