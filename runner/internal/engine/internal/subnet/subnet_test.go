package subnet

import (
	"flag"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func TestFreeSubnet(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		taken := slices.Clone(Pools[:rapid.IntRange(0, len(Pools)-1).Draw(t, "full pools")])
		for _, replicas := range rapid.SliceOfN(rapid.IntRange(1, 2000), 1, 16).Draw(t, "runs") {
			subnet, ok := Free(replicas, taken, rapid.Uint32().Draw(t, "offset"))
			if !ok || subnet != subnet.Masked() || slices.ContainsFunc(taken, subnet.Overlaps) {
				t.Fatalf("got %v beside %v", subnet, taken)
			}
			broadcast := engine.Address(subnet, replicas)
			if half := netip.PrefixFrom(subnet.Addr(), subnet.Bits()+1); !subnet.Contains(broadcast) || half.Contains(broadcast) {
				t.Fatalf("%v is the wrong size for %d replicas", subnet, replicas)
			}
			taken = append(taken, subnet)
		}
	})
	if subnet, ok := Free(1, Pools, 0); ok {
		t.Errorf("found %v in full pools", subnet)
	}
}
