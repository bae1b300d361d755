package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestQueue(t *testing.T) {
	box := []Node{node("a", res(8, 4))}
	pair := []Node{node("a", res(8, 4)), node("b", res(8, 4))}
	withCPUs := []Node{node("a", res(8, 4)), node("b", res(4, 0)), node("c", res(4, 0))}
	pool := func(cards ...string) []Node {
		return []Node{{Name: "a", Machine: "a", Capacity: res(8, len(cards)), GPUs: cards}}
	}
	running := []Holding{held("x", "a", res(1, 1), "a0")}
	large := workers("large", 1, box, 4, res(1, 1))

	for name, tc := range map[string]struct {
		holdings      []Holding
		first, second Gang
		want          string
	}{
		"placements are taken":     {nil, workers("1", 1, box, 1, res(0, 3)), workers("2", 2, box, 1, res(0, 1)), "a:a0,a1,a2 | a:a3"},
		"priority before age":      {nil, with(workers("1", 9, box, 1, res(5, 0)), func(g *Gang) { g.Priority = 1 }), workers("2", 2, box, 1, res(5, 0)), "a | waits"},
		"awaited GPUs":             {running, large, workers("2", 2, box, 1, res(0, 1)), "waits | waits"},
		"CPU that is left over":    {running, large, workers("2", 2, box, 1, res(3, 0)), "waits | a"},
		"CPU that it needs too":    {running, large, workers("2", 2, box, 1, res(4, 0)), "waits | waits"},
		"behind an impossible one": {running, workers("1", 1, box, 5, res(0, 1)), workers("2", 2, box, 1, res(0, 1)), "impossible | a:a1"},
		"another machine":          {running, large, workers("2", 2, pair, 1, res(8, 4)), "waits | b:b0,b1,b2,b3"},
		"another pool":             {running, workers("1", 1, pool("a0", "a1"), 2, res(0, 1)), workers("2", 2, pool("a1", "a2"), 1, res(0, 1)), "waits | a:a2"},
		"either node may clear first": {append(running[:1:1], held("y", "b", res(0, 1), "b0")),
			workers("1", 1, pair, 1, res(0, 4)), workers("2", 2, pair, 1, res(0, 1)), "waits | waits"},
		"a PS needs just one place": {running, gang("1", 1, withCPUs, role("ps", 1, res(4, 0), nil), role("worker", 4, res(1, 1), nil)),
			workers("2", 2, withCPUs, 1, res(4, 0)), "waits | c"},
		"a list that claims more of the machine": {running, workers("1", 1, box, 1, res(8, 0)),
			workers("2", 2, []Node{{Name: "v", Machine: "a", Capacity: res(99, 0)}}, 1, res(1, 0)), "waits | waits"},
		"a node that it wouldn't share": {running, gang("1", 1, box, role("ps", 1, res(0, 4), apartFrom("worker"))), workers("2", 2, box, 1, nil), "waits | waits"},
	} {
		t.Run(name, func(t *testing.T) {
			decisions := Schedule(tc.holdings, []Gang{tc.second, tc.first})
			first, second := decisions[tc.first.ID], decisions[tc.second.ID]
			if got := outcome(first) + " | " + outcome(second); got != tc.want || first.Position != 1 || second.Position != 2 {
				t.Errorf("got %q at %d and %d, want %q", got, first.Position, second.Position, tc.want)
			}
		})
	}
}

func TestPreemption(t *testing.T) {
	box := []Node{node("a", res(64, 0))}
	run := func(id string, cpus, priority, sequence int, kind HolderKind) Holding {
		return with(held(id, "a", res(cpus, 0)), func(h *Holding) { h.Priority, h.Sequence, h.Kind = priority, uint64(sequence), kind })
	}
	many := []Holding{run("big", 2, 0, 0, Own), run("large", 2, 0, 1, Own)}
	for i := range 60 {
		many = append(many, run(fmt.Sprint(i), 1, 0, 2+i, Own))
	}
	for name, tc := range map[string]struct {
		holdings []Holding
		cpus     int
		want     string
	}{
		"the fewest":           {[]Holding{run("big", 32, 4, 1, Own), run("x", 16, 0, 2, Own), run("y", 16, 0, 3, Own)}, 32, "big"},
		"the lowest priority":  {[]Holding{run("x", 32, 1, 1, Own), run("y", 32, 2, 2, Own)}, 32, "x"},
		"the youngest":         {[]Holding{run("x", 32, 1, 1, Own), run("y", 32, 1, 2, Own)}, 32, "y"},
		"no equal":             {[]Holding{run("x", 64, 5, 1, Own)}, 32, ""},
		"none in vain":         {[]Holding{run("x", 16, 0, 1, Own), run("y", 48, 0, 2, Foreign)}, 32, ""},
		"enough are leaving":   {[]Holding{run("x", 32, 0, 1, Leaving), run("y", 32, 0, 2, Own)}, 32, ""},
		"too few are leaving":  {[]Holding{run("x", 16, 0, 1, Leaving), run("y", 16, 0, 2, Own), run("z", 32, 1, 3, Own)}, 32, "y"},
		"the fewest from many": {many, 12, "52 53 54 55 56 57 58 59 big large"},
	} {
		t.Run(name, func(t *testing.T) {
			g := with(workers("j", 99, box, 1, res(tc.cpus, 0)), func(g *Gang) { g.Priority = 5 })
			if d := alone(g, tc.holdings...); d.Preempt != nil {
				t.Errorf("it preempts %v unasked", d.Preempt)
			}
			g.Preempt = true
			d := alone(g, tc.holdings...)
			if got := strings.Join(slices.Sorted(slices.Values(d.Preempt)), " "); got != tc.want || d.Placement != nil {
				t.Errorf("it preempts %q and %s, want %q", got, outcome(d), tc.want)
			}
		})
	}
}

func TestMessages(t *testing.T) {
	small := []Node{node("a", Resources{CPU: 3690}), node("b", Resources{CPU: 3890})}
	pair := []Node{node("a", res(8, 4)), node("b", res(8, 4))}
	picky := []Node{
		{Name: "a", Labels: map[string]string{"gpu": "t4"}},
		{Name: "b", Labels: map[string]string{"gpu": "h100"}, Taints: []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}},
	}
	kind := func(h Holding, kind HolderKind) Holding { return with(h, func(h *Holding) { h.Kind = kind }) }
	var crowd []Holding
	for i := range 8 {
		crowd = append(crowd, held(fmt.Sprint("r", i), "a", res(1, 0)))
	}

	for name, tc := range map[string]struct {
		holdings []Holding
		queue    []Gang
		want     string
	}{
		"small nodes": {nil, []Gang{workers("j", 1, small, 4, res(2, 0))}, `
2/4 tasks in gang unschedulable: 0/2 nodes are available, 2 insufficient cpu.
The gang needs 8 cpu, and the nodes have 7580m: it is 420m short.`},
		"full nodes": {[]Holding{held("x", "a", Resources{CPU: 4310}), held("x", "b", Resources{CPU: 4110})}, []Gang{workers("j", 1, pair, 4, res(2, 0))}, `
2/4 tasks in gang unschedulable: 0/2 nodes are available, 2 insufficient cpu.
The gang needs 8 cpu, and what is free is 7580m: it is 420m short.
Held by: x has 8420m cpu.`},
		"fragments": {nil, []Gang{workers("j", 1, pair, 1, res(1, 8))}, `
1/1 tasks in gang unschedulable: 0/2 nodes are available, 2 insufficient nvidia.com/gpu.
The gang needs 8 nvidia.com/gpu, and the nodes have 8, but split among nodes: worker-0 needs 8 on one node, and the most on one is 4.`},
		"the most that fit": {nil, []Gang{gang("j", 1, pair[:1], role("chief", 1, res(8, 0), nil), role("worker", 4, res(2, 0), nil))}, `
1/5 tasks in gang unschedulable: 0/1 nodes are available, 1 insufficient cpu.
The gang needs 16 cpu, and the nodes have 8: it is 8 short.`},
		"labels and taints": {nil, []Gang{gang("j", 1, picky, role("worker", 1, nil, &Rules{NodeSelector: map[string]string{"gpu": "h100"}}))}, `
1/1 tasks in gang unschedulable: 0/2 nodes are available, 1 node(s) didn't match node selector, 1 node(s) had taints that the pod didn't tolerate.
No node's labels and taints allow worker-0; compare its nodeSelector, affinity and tolerations with the node list.`},
		"anti-affinity": {[]Holding{with(held("x", "a", nil), func(h *Holding) { h.Rules = apartFrom("worker") })},
			[]Gang{gang("j", 1, pair, role("worker", 2, nil, apartFrom("worker")))}, `
1/2 tasks in gang unschedulable: 0/2 nodes are available, 2 node(s) didn't match pod anti-affinity rules.
Pod anti-affinity keeps worker-1 off the nodes of pods that it must stay apart from.
Held by: x has a node that it can't share.`},
		"only the holders of what it lacks": {[]Holding{
			held("cpu", "a", res(1, 0)), kind(held("python (pid 12)", "a", nil, "a0"), Program), kind(held("theirs", "a", res(1, 2), "a1", "a2"), Foreign),
		}, []Gang{workers("j", 1, pair[:1], 2, res(1, 1))}, `
1/2 tasks in gang unschedulable: 0/1 nodes are available, 1 insufficient nvidia.com/gpu.
The gang needs 2 nvidia.com/gpu, and what is free is 1: it is 1 short.
Held by: python (pid 12) has 1 nvidia.com/gpu, outside tfrun (--use-busy-gpus overlooks it); theirs has 2 nvidia.com/gpu, from another state directory.`},
		"behind another": {[]Holding{held("x", "a", res(2, 0))}, []Gang{workers("large", 0, pair[:1], 1, res(8, 0)), workers("j", 1, pair[:1], 1, res(1, 0))}, `
1/1 tasks in gang unschedulable: 0/1 nodes are available, 1 insufficient cpu.
The gang needs 1 cpu, and what earlier jobs leave free is 0: it is 1 short.
Held by: x has 2 cpu.
It waits behind large (run large).`},
		"many holders": {crowd, []Gang{workers("j", 1, pair[:1], 1, res(1, 0))}, `
1/1 tasks in gang unschedulable: 0/1 nodes are available, 1 insufficient cpu.
The gang needs 1 cpu, and what is free is 0: it is 1 short.
Held by: r0 has 1 cpu; r1 has 1 cpu; r2 has 1 cpu; r3 has 1 cpu; r4 has 1 cpu; and 3 more.`},
	} {
		t.Run(name, func(t *testing.T) {
			if got := "\n" + Schedule(tc.holdings, tc.queue)["j"].Message; got != tc.want {
				t.Errorf("got%s\nwant%s", got, tc.want)
			}
		})
	}
}
