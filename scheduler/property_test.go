package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func number(t *rapid.T, low, high int) int { return rapid.IntRange(low, high).Draw(t, "n") }

func drawNodes(t *rapid.T) []Node {
	nodes := fleet(number(t, 1, 3), func(int) Resources {
		return Resources{CPU: int64(12 - number(t, 0, 8)), Memory: int64(12 - number(t, 0, 8)), GPU: int64(4 - number(t, 0, 4))}
	})
	for i := range nodes {
		nodes[i].Labels = map[string]string{"rack": fmt.Sprint(i % 2)}
	}
	return nodes
}

func drawGang(t *rapid.T, sequence int, nodes []Node, roles int) Gang {
	g := gang(fmt.Sprint("g", sequence), sequence, nodes)
	names := []string{"worker", "ps", "chief"}
	for _, name := range names[:number(t, 1, roles)] {
		rules := &Rules{}
		switch number(t, 0, 9) {
		case 5:
			rules.NodeSelector = map[string]string{"rack": "0"}
		case 6, 7:
			rules = apartFrom(rapid.SampledFrom(names).Draw(t, "shunned"))
		}
		requests := Resources{CPU: int64(number(t, 0, 5)), Memory: int64(number(t, 0, 5)), GPU: int64(max(number(t, -1, 2), 0))}
		g.Tasks = append(g.Tasks, role(name, number(t, 1, roles), requests, rules)...)
	}
	return g
}

// drawRunning fills the nodes with gangs of several priorities.
func drawRunning(t *rapid.T, nodes []Node, tries int) (holdings []Holding) {
	for i := range tries {
		g := drawGang(t, i, nodes, number(t, 1, 2))
		g.Priority = number(t, 0, 2)
		holdings = append(holdings, alone(g, holdings...).Placement...)
	}
	return holdings
}

// audit checks holdings against the rules that drawGang uses, with none of the scheduler's code.
func audit(nodes []Node, holdings []Holding) error {
	cards := map[string]bool{}
	for _, n := range nodes {
		var here []Holding
		for _, h := range holdings {
			if h.Node != n.Name {
				continue
			}
			if err := admits(n, here, h); err != nil {
				return err
			}
			here = append(here, h)
			for _, uuid := range h.GPUs {
				if cards[uuid] || !slices.Contains(n.GPUs, uuid) {
					return fmt.Errorf("%s may not have %s", h.Task, uuid)
				}
				cards[uuid] = true
			}
			if int64(len(h.GPUs)) != h.Resources[GPU] {
				return fmt.Errorf("%s has the cards %v", h.Task, h.GPUs)
			}
		}
	}
	return nil
}

func admits(n Node, here []Holding, h Holding) error {
	shuns := func(a, b Holding) bool {
		return a.Rules != nil && a.Rules.Affinity != nil && antiTerm(a.Rules).LabelSelector.MatchLabels["role"] == b.Labels["role"]
	}
	if h.Rules != nil && h.Rules.NodeSelector != nil && h.Rules.NodeSelector["rack"] != n.Labels["rack"] {
		return fmt.Errorf("%s is in the wrong rack", h.Task)
	}
	if slices.ContainsFunc(here, func(other Holding) bool { return shuns(h, other) || shuns(other, h) }) {
		return fmt.Errorf("%s may not share %s", h.Task, n.Name)
	}
	for name, sum := range h.Resources {
		for _, other := range here {
			sum += other.Resources[name]
		}
		if sum > n.Capacity[name] {
			return fmt.Errorf("%s is over its %s", n.Name, name)
		}
	}
	return nil
}

// fewestLeftOut tries every task on every node, and on none.
func fewestLeftOut(g Gang, holdings []Holding) int {
	on := map[string][]Holding{}
	for _, h := range holdings {
		on[h.Node] = append(on[h.Node], h)
	}
	fewest := len(g.Tasks)
	var try func(tasks []Task, out int)
	try = func(tasks []Task, out int) {
		if len(tasks) == 0 || out >= fewest {
			fewest = min(fewest, out)
			return
		}
		h := Holding{Resources: tasks[0].Requests, Labels: tasks[0].Labels, Rules: tasks[0].Rules}
		for _, n := range g.Nodes {
			if here := on[n.Name]; admits(n, here, h) == nil {
				on[n.Name] = append(here, h)
				try(tasks[1:], out)
				on[n.Name] = here
			}
		}
		try(tasks[1:], out+1)
	}
	try(g.Tasks, 0)
	return fewest
}

func TestPlacementAgreesWithBruteForce(t *testing.T) {
	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		nodes := drawNodes(t)
		holdings, g := drawRunning(t, nodes, number(t, 0, 2)), drawGang(t, 99, nodes, 3)
		d, missing := alone(g, holdings...), fewestLeftOut(g, holdings)
		never := fewestLeftOut(g, nil)
		if (d.Placement != nil) != (missing == 0) || d.Impossible != (never > 0) {
			t.Fatalf("%s, but %d tasks have no room now, and %d never", outcome(d), missing, never)
		}
		if err := audit(nodes, append(holdings, d.Placement...)); err != nil {
			t.Fatal(err)
		}
		if missing == 0 {
			if !slices.EqualFunc(d.Placement, g.Tasks, func(h Holding, task Task) bool { return h.Task == task.Name }) {
				t.Fatalf("the placement is %v", d.Placement)
			}
			seen["fits"]++
			return
		}
		seen[outcome(d)]++
		start := fmt.Sprintf("%d/%d tasks in gang unschedulable: 0/%d nodes are available, ", cmp.Or(never, missing), len(g.Tasks), len(nodes))
		if !strings.HasPrefix(d.Message, start) || !strings.Contains(d.Message, "\n") {
			t.Fatalf("the message should begin %q, and go on:\n%s", start, d.Message)
		}
	})
	if min(seen["fits"], seen["waits"], seen["impossible"]) < 20 {
		t.Errorf("the cases are lopsided: %v", seen)
	}
}

func TestSharedCardsAreEvenlyLoaded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cards, share, sum, widest := number(t, 1, 5), number(t, 2, 4), 0, 0
		g := gang("j", 1, []Node{node("a", res(0, cards))})
		for i := range number(t, 1, 6) {
			count := number(t, 1, 3)
			g.Tasks, sum, widest = append(g.Tasks, role(fmt.Sprint(i), 1, res(0, count), nil)...), sum+count, max(widest, count)
		}
		g.GPUShare = share
		d := alone(g)
		if d.Impossible != (widest > cards || sum > cards*share) {
			t.Fatal(outcome(d))
		}
		load := map[string]int{}
		for _, h := range d.Placement {
			if different := slices.Compact(slices.Sorted(slices.Values(h.GPUs))); int64(len(different)) != h.Resources[GPU] {
				t.Fatal(outcome(d))
			}
			for _, uuid := range h.GPUs {
				if load[uuid]++; load[uuid] > (sum+cards-1)/cards {
					t.Fatal(outcome(d))
				}
			}
		}
	})
}

func TestVictimsAgreeWithBruteForce(t *testing.T) {
	several := 0
	rapid.Check(t, func(t *rapid.T) {
		nodes := drawNodes(t)
		holdings, g := drawRunning(t, nodes, 8), drawGang(t, 99, nodes, 2)
		g.Priority, g.Preempt = 2, true
		lower := without(holdings, func(h Holding) bool { return h.Priority >= g.Priority })
		slices.SortFunc(lower, func(a, b Holding) int { return cmp.Or(a.Priority-b.Priority, cmp.Compare(b.Sequence, a.Sequence)) })
		lower = slices.CompactFunc(lower, func(a, b Holding) bool { return a.Gang == b.Gang })

		var want []string
		for set, fewest := uint(0), len(lower)+1; set < 1<<len(lower); set++ {
			var ids []string
			for i, h := range lower {
				if set>>i&1 == 1 {
					ids = append(ids, h.Gang)
				}
			}
			if bits.OnesCount(set) < fewest && fewestLeftOut(g, without(holdings, func(h Holding) bool { return slices.Contains(ids, h.Gang) })) == 0 {
				want, fewest = ids, len(ids)
			}
		}
		first := alone(g, holdings...)
		if !slices.Equal(first.Preempt, want) {
			t.Fatalf("it preempts %v, want %v", first.Preempt, want)
		}
		if len(want) > 1 {
			several++
		}

		for i, h := range holdings {
			if slices.Contains(want, h.Gang) {
				holdings[i].Kind = Leaving
			}
		}
		if again := alone(g, holdings...); again.Preempt != nil || again.Message != first.Message {
			t.Fatalf("the next pass preempts %v, and says\n%s\nafter\n%s", again.Preempt, again.Message, first.Message)
		}
	})
	if several < 20 {
		t.Errorf("only %d cases had several victims", several)
	}
}

// Small jobs keep coming, and those that overtake never end. The first in the
// queue still starts at the very moment at which it would have without them.
func TestAStreamNeverDelaysTheFirstInTheQueue(t *testing.T) {
	overtakers := 0
	rapid.Check(t, func(t *rapid.T) {
		nodes := drawNodes(t)
		before, large := drawRunning(t, nodes, 4), drawGang(t, 10, nodes, 2)
		if alone(large).Impossible {
			return
		}
		var after []Holding
		queue := map[string]Gang{large.ID: large}
		for sequence := 11; ; sequence++ {
			small := drawGang(t, sequence, nodes, 1)
			queue[small.ID] = small
			holdings := slices.Concat(before, after)
			decisions := Schedule(holdings, slices.Collect(maps.Values(queue)))
			slices.Reverse(holdings)
			if again := Schedule(holdings, slices.Collect(maps.Values(queue))); !reflect.DeepEqual(decisions, again) {
				t.Fatalf("the order of the input matters:\n%v\n%v", decisions, again)
			}
			for _, id := range slices.Sorted(maps.Keys(decisions)) {
				if placement := decisions[id].Placement; placement != nil {
					after = append(after, placement...)
					delete(queue, id)
				}
			}
			if err := audit(nodes, slices.Concat(before, after)); err != nil {
				t.Fatal(err)
			}
			if decisions[large.ID].Placement != nil {
				return
			}
			if fewestLeftOut(large, before) == 0 {
				t.Fatalf("it was delayed: %s", decisions[large.ID].Message)
			}
			if decisions[small.ID].Placement != nil {
				overtakers++
			}
			if number(t, 0, 1) == 0 {
				ended := before[number(t, 0, len(before)-1)].Gang
				before = without(before, func(h Holding) bool { return h.Gang == ended })
			}
		}
	})
	if overtakers < 20 {
		t.Errorf("only %d jobs overtook", overtakers)
	}
}
