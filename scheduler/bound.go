package scheduler

import (
	"cmp"
	"math"
	"slices"
)

// bounds tell a search how many tasks, at the very most, the bins from some
// point on can take. They never say too few, so what they rule out is impossible.
type bounds struct {
	classes []*class
	// cheapest has, for each resource, the classes by how much of it they need.
	cheapest [][]int
	// exclusive marks classes of which a node takes one task between them.
	exclusive []bool
	// tails[i] sums up bins[i:].
	tails []tail
}

type tail struct {
	fit   []int   // by class
	free  []int64 // by resource
	tasks int
	// exclusiveNodes is how many nodes are open to the exclusive classes.
	exclusiveNodes int
}

func newBounds(d *demand, bins []bin) *bounds {
	b := &bounds{classes: d.classes, exclusive: make([]bool, len(d.classes)), tails: make([]tail, len(bins)+1)}
	for r := range d.resources {
		b.cheapest = append(b.cheapest, d.classesBy(func(x, y *class) int { return cmp.Compare(x.need[r], y.need[r]) }))
	}
	var chosen []*class
	for _, c := range d.classesBy(func(x, y *class) int { return cmp.Compare(len(y.tasks), len(x.tasks)) }) {
		candidate := d.classes[c]
		getsOn := func(other *class) bool { return !candidate.clashes(other.pod) }
		if (len(candidate.tasks) == 1 || !getsOn(candidate)) && !slices.ContainsFunc(chosen, getsOn) {
			b.exclusive[c], chosen = true, append(chosen, candidate)
		}
	}

	b.tails[len(bins)] = tail{fit: make([]int, len(d.classes)), free: make([]int64, len(d.resources))}
	for i := len(bins) - 1; i >= 0; i-- {
		b.tails[i] = b.extend(b.tails[i+1], bins[i])
	}
	return b
}

// classesBy gives the indices of the classes in another order.
func (d *demand) classesBy(compare func(a, b *class) int) []int {
	order := make([]int, len(d.classes))
	for c := range order {
		order[c] = c
	}
	slices.SortStableFunc(order, func(a, b int) int { return compare(d.classes[a], d.classes[b]) })
	return order
}

func (b *bounds) extend(t tail, bin bin) tail {
	t.fit, t.free = slices.Clone(t.fit), slices.Clone(t.free)
	t.tasks += b.within(bin.fit, tail{fit: bin.fit, free: bin.free, tasks: math.MaxInt, exclusiveNodes: 1})
	open := 0
	for c, fit := range bin.fit {
		t.fit[c] += fit
		if fit > 0 && b.exclusive[c] {
			open = 1
		}
	}
	t.exclusiveNodes += open
	for r := range t.free {
		if t.free[r] != unlimited {
			t.free[r] = add(t.free[r], b.usable(bin, r))
		}
		if t.free[r] == math.MaxInt64 {
			t.free[r] = unlimited
		}
	}
	return t
}

// usable leaves out what no mix of tasks could take of a bin's resource.
func (b *bounds) usable(bin bin, r int) int64 {
	var all, step int64
	for c, fit := range bin.fit {
		if need := b.classes[c].need[r]; fit > 0 {
			all, step = add(all, multiply(need, fit)), gcd(step, need)
		}
	}
	if free := bin.free[r]; free != unlimited && free < all {
		return free - free%step
	}
	return all
}

// within is the most of the tasks, counted by class, that a tail may take.
func (b *bounds) within(counts []int, t tail) int {
	var ordinary, exclusive int
	for c, count := range counts {
		if b.exclusive[c] {
			exclusive += min(count, t.fit[c])
		} else {
			ordinary += min(count, t.fit[c])
		}
	}
	most := min(t.tasks, ordinary+min(exclusive, t.exclusiveNodes))
	for r, free := range t.free {
		if free == unlimited {
			continue
		}
		tasks := 0
		for _, c := range b.cheapest[r] {
			count := min(counts[c], t.fit[c])
			if need := b.classes[c].need[r]; need > 0 {
				count = int(min(int64(count), free/need))
				free -= need * int64(count)
			}
			tasks += count
		}
		most = min(most, tasks)
	}
	return most
}
