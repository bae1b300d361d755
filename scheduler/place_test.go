package scheduler

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func with[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func TestPlacement(t *testing.T) {
	box := []Node{node("a", res(8, 2))}
	pair := []Node{node("a", res(8, 4)), node("b", res(8, 4))}
	virtual := []Node{node("a", res(4, 0)), with(node("b", res(4, 0)), func(n *Node) { n.Machine = "a" })}
	shared := func(g Gang, share int) Gang { return with(g, func(g *Gang) { g.GPUShare = share }) }
	program := with(held("python", "a", nil, "a0"), func(h *Holding) { h.Kind = Program })
	huge := Resources{Memory: math.MaxInt64}

	for name, tc := range map[string]struct {
		gang     Gang
		holdings []Holding
		want     string
	}{
		"4 + 4 GPUs are not 8": {workers("j", 1, pair, 1, res(0, 8)), nil, "impossible"},
		"a fit that first-fit misses": {gang("j", 1, []Node{node("a", res(7, 0)), node("b", res(7, 0))},
			role("ps", 2, res(3, 0), nil), role("worker", 4, res(2, 0), nil)), nil, "a b a a b b"},
		"one node, not two": {workers("j", 1, []Node{node("a", res(2, 0)), node("b", res(4, 0))}, 3, res(1, 0)), nil, "b b b"},
		"the fullest node":  {workers("j", 1, pair, 1, res(1, 1)), []Holding{held("x", "b", res(1, 1), "b0")}, "b:b1"},
		"a remainder on a small node": {workers("j", 1, []Node{node("a", res(8, 0)), node("b", res(8, 0)), node("c", res(4, 0))}, 3, res(4, 0)),
			nil, "a a c"},
		"GPU nodes are for GPU replicas": {gang("j", 1, append(box[:1:1], node("b", res(2, 0))),
			role("ps", 1, res(1, 0), nil), role("worker", 2, res(1, 1), nil)), nil, "b a:a0 a:a1"},
		"a busy card":             {workers("j", 1, box, 1, res(0, 1)), []Holding{program}, "a:a1"},
		"a busy card, overlooked": {with(workers("j", 1, box, 2, res(0, 1)), func(g *Gang) { g.UseBusyGPUs = true }), []Holding{program}, "a:a0 a:a1"},
		"shared cards":            {shared(workers("j", 1, box, 4, res(0, 1)), 3), nil, "a:a0 a:a1 a:a0 a:a1"},
		"a task's cards differ":   {shared(workers("j", 1, box, 1, res(0, 3)), 4), nil, "impossible"},
		"no sharing between gangs": {shared(workers("j", 1, box, 1, res(0, 2)), 4),
			[]Holding{held("x", "a", res(0, 1), "a0")}, "waits"},
		"a plan's pretence":   {workers("j", 1, []Node{{Name: "a", Capacity: res(1, 3), GPUs: []string{"a0"}}}, 3, res(0, 1)), nil, "a:a0 a a"},
		"another GPU pool":    {workers("j", 1, box, 2, res(0, 1)), []Holding{held("x", "a", res(0, 2), "a6", "a7")}, "a:a0 a:a1"},
		"another machine":     {workers("j", 1, box, 1, res(8, 0)), []Holding{with(held("x", "a", res(8, 0)), func(h *Holding) { h.Machine = "z" })}, "a"},
		"another list's node": {workers("j", 1, virtual, 3, res(1, 0)), []Holding{with(held("x", "a", res(6, 0)), func(h *Holding) { h.Node = "local" })}, "waits"},
		"undeclared storage":  {workers("j", 1, box, 2, Resources{"ephemeral-storage": math.MaxInt64, "hugepages-2Mi": 1}), nil, "a a"},
		"declared storage": {workers("j", 1, []Node{node("a", Resources{"ephemeral-storage": 3})}, 2, Resources{"ephemeral-storage": 2}),
			nil, "impossible"},
		"an undeclared device": {workers("j", 1, box, 1, Resources{"amd.com/gpu": 1}), nil, "impossible"},
		"huge amounts fit":     {workers("j", 1, []Node{node("a", huge), node("b", huge)}, 2, huge), nil, "a b"},
		"huge amounts don't":   {workers("j", 1, []Node{node("a", huge), node("b", huge)}, 3, huge), nil, "impossible"},
		"no nodes":             {workers("j", 1, nil, 1, nil), nil, "impossible"},
	} {
		t.Run(name, func(t *testing.T) {
			if d := alone(tc.gang, tc.holdings...); outcome(d) != tc.want {
				t.Errorf("got %q, want %q\n%s", outcome(d), tc.want, d.Message)
			}
		})
	}
}

func TestRules(t *testing.T) {
	nodes := []Node{
		{Name: "a", Machine: "a", Labels: map[string]string{"gen": "3"}, Taints: []corev1.Taint{{Key: "k", Value: "v", Effect: corev1.TaintEffectNoExecute}}},
		{Name: "b", Machine: "b", Labels: map[string]string{"gen": "4"}, Taints: []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectPreferNoSchedule}}},
		{Name: "c", Machine: "c", Labels: map[string]string{"gen": "5"}},
	}
	affinity := func(term corev1.NodeSelectorTerm) *Rules {
		return &Rules{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}}
	}
	apart := func(role string, change func(*corev1.PodAffinityTerm)) *Rules {
		rules := apartFrom(role)
		change(antiTerm(rules))
		return rules
	}
	database := func(namespace string, rules *Rules) []Holding {
		return []Holding{{Node: "b", Machine: "b", Namespace: namespace, Labels: map[string]string{"role": "db", "index": "1"}, Rules: rules}}
	}
	type requirements = []corev1.NodeSelectorRequirement

	for name, tc := range map[string]struct {
		rules    *Rules
		holdings []Holding
		want     string
	}{
		"none":                                {nil, nil, "a a"},
		"a taint":                             {&Rules{}, nil, "b b"},
		"a toleration":                        {&Rules{Tolerations: []corev1.Toleration{{Key: "k", Value: "v"}}}, nil, "a a"},
		"a toleration that can't be compared": {&Rules{Tolerations: []corev1.Toleration{{Key: "k", Operator: "Gt", Value: "x"}}}, nil, "b b"},
		"a selector":                          {&Rules{NodeSelector: map[string]string{"gen": "5"}}, nil, "c c"},
		"affinity":                            {affinity(corev1.NodeSelectorTerm{MatchExpressions: requirements{{Key: "gen", Operator: "Gt", Values: []string{"4"}}}}), nil, "c c"},
		"affinity by name":                    {affinity(corev1.NodeSelectorTerm{MatchFields: requirements{{Key: "metadata.name", Operator: "In", Values: []string{"c"}}}}), nil, "c c"},
		"invalid affinity":                    {affinity(corev1.NodeSelectorTerm{MatchExpressions: requirements{{Key: "gen", Operator: "Like"}}}), nil, "impossible"},
		"apart from each other":               {apartFrom("worker"), nil, "b c"},
		"apart by zone":                       {apart("worker", func(t *corev1.PodAffinityTerm) { t.TopologyKey = "zone" }), nil, "b b"},
		"apart from a holding":                {apartFrom("db"), database("default", nil), "c c"},
		"in another namespace":                {apartFrom("db"), database("other", nil), "b b"},
		"in any namespace":                    {apart("db", func(t *corev1.PodAffinityTerm) { t.NamespaceSelector = &metav1.LabelSelector{} }), database("other", nil), "c c"},
		"with the same index":                 {apart("db", func(t *corev1.PodAffinityTerm) { t.MatchLabelKeys = []string{"index"} }), database("default", nil), "c c"},
		"with another index":                  {apart("worker", func(t *corev1.PodAffinityTerm) { t.MismatchLabelKeys = []string{"index"} }), nil, "b c"},
		"a holding's own term":                {&Rules{}, database("default", apartFrom("worker")), "c c"},
	} {
		t.Run(name, func(t *testing.T) {
			if d := alone(gang("j", 1, nodes, role("worker", 2, nil, tc.rules)), tc.holdings...); outcome(d) != tc.want {
				t.Errorf("got %q, want %q\n%s", outcome(d), tc.want, d.Message)
			}
		})
	}
}

func TestFree(t *testing.T) {
	nodes := []Node{node("a", res(4, 2)), with(node("b", res(4, 0)), func(n *Node) { n.Machine = "a" })}
	own, stray := held("x", "a", res(1, 1), "a1"), with(held("y", "a", res(5, 0)), func(h *Holding) { h.Node = "local" })
	want := []Usage{
		{nodes[0], res(0, 1), map[string][]Holding{"a1": {own}}},
		{nodes[1], res(2, 0), map[string][]Holding{}},
	}
	if diff := cmp.Diff(want, Free(nodes, []Holding{stray, own})); diff != "" {
		t.Error(diff)
	}
}

func TestFormat(t *testing.T) {
	for _, tc := range []struct {
		resource string
		amount   int64
		want     string
	}{
		{CPU, 3690, "3690m"}, {CPU, 2000, "2"}, {CPU, 0, "0"}, {GPU, 2048, "2048"},
		{Memory, 15 << 29, "7.5Gi"}, {Memory, 1000, "1000"}, {Memory, 1<<30 - 1, "1Gi"}, {Memory, math.MaxInt64, "8Ei"},
		{"hugepages-2Mi", 4 << 20, "4Mi"},
	} {
		if got := Format(tc.resource, tc.amount); got != tc.want {
			t.Errorf("Format(%s, %d) = %s, want %s", tc.resource, tc.amount, got, tc.want)
		}
	}
}

func fleet(count int, capacity func(i int) Resources) []Node {
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = node(fmt.Sprint("n", i, "-"), capacity(i))
	}
	return nodes
}

// largeGangs have four replicas for each node. Those that fit do so with little or nothing to spare.
func largeGangs(size int) (fitting, impossible map[string]Gang) {
	same := func(capacity Resources) []Node { return fleet(size, func(int) Resources { return capacity }) }
	mixed := fleet(size, func(i int) Resources { return res(8+i%7, 4*(i%2)) })
	return map[string]Gang{
			"one role":  workers("j", 1, same(res(32, 4)), 4*size, res(8, 1)),
			"two sizes": gang("j", 1, same(res(14, 0)), role("ps", 2*size, res(4, 0), nil), role("worker", 2*size, res(3, 0), nil)),
			"opposite needs": gang("j", 1, same(Resources{CPU: 13, Memory: 13}),
				role("ps", 2*size, Resources{CPU: 4, Memory: 2}, nil), role("worker", 2*size, Resources{CPU: 1, Memory: 4}, nil)),
			"mixed nodes":   gang("j", 1, mixed, role("chief", 1, res(5, 0), nil), role("ps", 2*size-1, res(2, 0), nil), role("worker", 2*size, res(2, 1), nil)),
			"anti-affinity": gang("j", 1, same(res(8, 0)), role("ps", size, res(2, 0), apartFrom("ps")), role("worker", 3*size, res(2, 0), &Rules{})),
		}, map[string]Gang{
			"one too many": gang("j", 1, same(res(9, 0)), role("chief", 1, res(2, 0), nil), role("worker", 4*size, res(2, 0), nil)),
			"too few nodes to be apart": gang("j", 1, mixed,
				role("worker", size*3/5, res(1, 0), apartFrom("worker")), role("worker", size*3/5, res(2, 0), apartFrom("worker"))),
		}
}

func TestLargeGangs(t *testing.T) {
	fitting, impossible := largeGangs(500)
	for name, g := range fitting {
		if d := alone(g); d.Placement == nil {
			t.Errorf("%s: %s", name, d.Message)
		} else if err := audit(g.Nodes, d.Placement); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for name, g := range impossible {
		if d := alone(g); !d.Impossible {
			t.Errorf("%s isn't impossible: %s", name, d.Message)
		}
	}
}

func TestAnInconclusiveSearchSaysSo(t *testing.T) {
	// The sizes fill the nodes exactly in sum, but only one is odd, so two of the three odd nodes keep a gap.
	nodes := fleet(40, func(i int) Resources { return Resources{CPU: 1000 + int64(min(i/37, 1))} })
	hard := gang("hard", 1, nodes, role("odd", 1, Resources{CPU: 495}, nil))
	for i := range 119 {
		hard.Tasks = append(hard.Tasks, role(fmt.Sprint("r", i), 1, Resources{CPU: 214 + 2*int64(i)}, nil)...)
	}
	decisions := Schedule(nil, []Gang{hard, workers("next", 2, nodes, 1, res(1, 0))})
	if d := decisions["hard"]; outcome(d) != "waits" || !strings.Contains(d.Message, "reached its limit") {
		t.Errorf("%s: %s", outcome(d), d.Message)
	}
	if d := decisions["next"]; d.Placement == nil {
		t.Errorf("the next gang is held up: %s", d.Message)
	}
}

func BenchmarkSchedule(b *testing.B) {
	for _, size := range []int{50, 500} {
		fitting, impossible := largeGangs(size)
		for _, gangs := range []map[string]Gang{fitting, impossible} {
			for name, g := range gangs {
				b.Run(fmt.Sprintf("%s/%d nodes", name, size), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						alone(g)
					}
				})
			}
		}
	}
}
