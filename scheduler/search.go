package scheduler

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// fullEffort is the steps that one strategy may take, beyond a few for each node and class.
const fullEffort = 1 << 20

// pick puts some tasks of a class on a node.
type pick struct{ node, class, count int }

// packing is the result of a search.
type packing struct {
	picks []pick
	// missing counts the tasks that picks leave out.
	missing int
	// gaveUp says that a better packing may exist.
	gaveUp bool
	steps  int
}

// search fills one bin after another, each until no further task has room.
// That loses no fit, since a task can always move forward into a gap. It
// chooses how many of a class, never which; and it remembers the dead ends by
// what was left to place, so it doesn't try equal nodes in every order.
type search struct {
	*bounds
	bins []bin
	left []int // by class
	path []pick
	// missing is the sum of left. A packing is of interest if it leaves out fewer than toBeat,
	// and none leaves out fewer than floor.
	missing, toBeat, floor int
	best                   packing
	deadEnds               map[string]bool

	// order and even are the strategy: which class chooses first, and whether it
	// begins with the bin's fair share of its tasks, or with all that have room.
	order        []int
	even         bool
	steps, limit int
}

// packAll looks for room for so many tasks of each class.
func (o *offer) packAll(counts []int, effort int) packing {
	s := o.newSearch(counts)
	s.toBeat = 1
	return s.run(o.demand, effort, false)
}

// packMost places as many of the gang's tasks as it can.
func (o *offer) packMost() packing {
	s := o.newSearch(o.counts())
	s.toBeat = s.missing
	return s.run(o.demand, fullEffort/8, true)
}

func (o *offer) newSearch(counts []int) *search {
	s := &search{bins: o.ranked(), left: slices.Clone(counts), deadEnds: map[string]bool{}}
	for i := range s.bins {
		s.bins[i].free = slices.Clone(s.bins[i].free)
	}
	for _, count := range counts {
		s.missing += count
	}
	s.bounds = newBounds(o.demand, s.bins)
	s.floor = s.missing - s.within(s.left, s.tails[0])
	s.best.missing = s.missing
	return s
}

// run tries two strategies, since one that errs on an early bin of many never gets back to it.
func (s *search) run(d *demand, effort int, smallestFirst bool) packing {
	s.order = d.classesBy(func(a, b *class) int {
		if smallestFirst {
			return cmp.Compare(a.size, b.size)
		}
		return 0
	})
	for _, s.even = range []bool{false, true} {
		s.limit = s.steps + effort + 16*len(s.bins)*len(s.left)
		if s.visit(0); s.steps <= s.limit {
			break
		}
	}
	s.best.steps, s.best.gaveUp = s.steps, s.steps > s.limit && s.toBeat > s.floor
	return s.best
}

func (s *search) over() bool { return s.toBeat <= s.floor || s.steps > s.limit }

// visit places what is left on bins[i:].
func (s *search) visit(i int) {
	s.steps += len(s.left)
	if s.missing-s.within(s.left, s.tails[i]) >= s.toBeat {
		return
	}
	if s.missing == 0 || i == len(s.bins) {
		s.best, s.toBeat = packing{picks: slices.Clone(s.path), missing: s.missing}, s.missing
		return
	}
	state := binary.AppendUvarint(nil, uint64(i))
	for _, count := range s.left {
		state = binary.AppendUvarint(state, uint64(count))
	}
	if !s.deadEnds[string(state)] {
		if s.fill(i, s.order); !s.over() {
			s.deadEnds[string(state)] = true
		}
	}
}

// fill tries each number of tasks of the given classes on bin i.
func (s *search) fill(i int, classes []int) {
	hasRoom := func(c int) bool { return s.room(i, c) > 0 }
	next := slices.IndexFunc(classes, hasRoom)
	if next < 0 {
		if !slices.ContainsFunc(s.order, hasRoom) {
			s.visit(i + 1)
		}
		return
	}
	c, rest := classes[next], classes[next+1:]
	most := s.room(i, c)
	if !slices.ContainsFunc(rest, hasRoom) {
		s.try(i, c, most, nil)
		return
	}
	first := most
	if s.even {
		everywhere := s.tails[i].fit[c]
		first = min(most, (s.left[c]*s.bins[i].fit[c]+everywhere-1)/everywhere)
	}
	for count := first; count <= most && !s.over(); count++ {
		s.try(i, c, count, rest)
	}
	for count := first - 1; count >= 0 && !s.over(); count-- {
		s.try(i, c, count, rest)
	}
}

func (s *search) try(i, c, count int, rest []int) {
	if count == 0 {
		s.fill(i, rest)
		return
	}
	s.path = append(s.path, pick{s.bins[i].node, c, count})
	s.take(i, c, count)
	s.fill(i, rest)
	s.take(i, c, -count)
	s.path = s.path[:len(s.path)-1]
}

func (s *search) take(i, c, count int) {
	deduct(s.bins[i].free, s.classes[c].need, count)
	s.left[c] -= count
	s.missing -= count
}

// room is how many more tasks of a class go on the bin that is being filled.
func (s *search) room(i, c int) int {
	s.steps++
	b, class := &s.bins[i], s.classes[c]
	room := times(class.need, b.free, min(s.left[c], b.fit[c]))
	for _, p := range slices.Backward(s.path) {
		switch {
		case room == 0 || p.node != b.node:
			return room
		case class.clashes(s.classes[p.class].pod):
			return 0
		}
	}
	return room
}
