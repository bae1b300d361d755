// Package subnet chooses the addresses of a run's private network.
package subnet

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
)

// Pools are where subnets come from, in order. They lie outside Docker's own
// pools, in which one small subnet would spoil a whole /16.
var Pools = []netip.Prefix{
	netip.MustParsePrefix("10.213.0.0/16"),
	netip.MustParsePrefix("172.16.0.0/16"),
	netip.MustParsePrefix("198.19.0.0/16"),
}

// Free finds the smallest subnet that holds the replicas and overlaps
// nothing taken, searching each pool from a place that offset chooses.
func Free(replicas int, taken []netip.Prefix, offset uint32) (netip.Prefix, bool) {
	// The subnet's own address, the gateway and broadcast make three more.
	hostBits := bits.Len(uint(max(replicas, 1) + 2))
	for _, pool := range Pools {
		if hostBits > 32-pool.Bits() {
			continue
		}
		base := binary.BigEndian.Uint32(pool.Addr().AsSlice())
		slots := uint32(1) << (32 - pool.Bits() - hostBits)
		for i := range slots {
			var addr [4]byte
			binary.BigEndian.PutUint32(addr[:], base+((offset+i)%slots)<<hostBits)
			subnet := netip.PrefixFrom(netip.AddrFrom4(addr), 32-hostBits)
			if !slices.ContainsFunc(taken, subnet.Overlaps) {
				return subnet, true
			}
		}
	}
	return netip.Prefix{}, false
}
