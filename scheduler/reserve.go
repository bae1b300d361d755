package scheduler

import (
	"math"
	"slices"
)

// awaited marks what a gang that is earlier in the queue waits for. Such holdings last for one pass.
const awaited HolderKind = -1

// reserve sets aside what a waiting gang may need, so that nothing which
// overtakes it can delay it.
//
// Nobody knows which job ends first. So the classes that have no room now keep,
// on every node that could take them, as much as they could use there. The other
// classes need just one place each, if there is one beside that.
func (o *offer) reserve(empty *offer) []Holding {
	blocked, others := o.counts(), make([]int, len(o.classes))
	for c, count := range blocked {
		room := 0
		for _, b := range o.bins {
			room += b.fit[c]
		}
		if room >= count {
			blocked[c], others[c] = 0, count
		}
	}
	if slices.Max(blocked) > 0 && slices.Max(others) > 0 {
		kept := o.reserveEverywhere(empty, blocked)
		beside := o.offer(slices.Concat(o.holdings, kept))
		if p := beside.packAll(others, fullEffort/8); p.missing == 0 {
			return append(kept, beside.assign(p.picks, awaited)...)
		}
	}
	return o.reserveEverywhere(empty, o.counts())
}

func (o *offer) reserveEverywhere(empty *offer, counts []int) []Holding {
	var kept []Holding
	for n, node := range o.Nodes {
		first, want := len(kept), Resources{}
		var widest int64
		for c, class := range o.classes {
			count := min(counts[c], empty.bins[n].fit[c])
			if count == 0 {
				continue
			}
			// Each class is there for anti-affinity. The first carries the resources of all.
			kept = append(kept, o.holding(class.Task, node, awaited))
			widest = max(widest, class.Requests[GPU])
			for r, name := range o.resources {
				if class.need[r] > 0 && o.bins[n].free[r] != unlimited {
					want[name] = min(add(want[name], multiply(class.need[r], count)), empty.bins[n].free[r])
				}
			}
		}
		if len(kept) == first {
			continue
		}
		if want[GPU] > 0 {
			want[GPU] = max(widest, (want[GPU]-1)/int64(o.share())+1)
		}
		account := o.accounts[n]
		if want[GPU] > account.free[GPU] {
			kept[first].GPUs = node.cards()
		} else {
			kept[first].GPUs = account.cards[:min(want[GPU], int64(len(account.cards)))]
		}
		for name, amount := range want {
			// Of what it lacks it keeps all, also from a gang whose list gives the machine more.
			if amount > account.free[name] {
				want[name] = math.MaxInt64
			}
		}
		kept[first].Resources = want
	}
	return kept
}
