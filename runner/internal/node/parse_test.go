package node

import (
	"maps"
	"net/netip"
	"testing"
)

func TestParseDescription(t *testing.T) {
	home, reached, interfaces := parseDescription(`/home/my name
10.0.0.2 51234 10.0.0.11 22
1: lo    inet 127.0.0.1/8 scope host lo\       valid_lft forever preferred_lft forever
2: eno1    inet 10.0.0.11/24 brd 10.0.0.255 scope global eno1\       valid_lft forever
3: ib0    inet6 fd00::11/64 scope global \       valid_lft forever
`)
	want := map[netip.Addr]string{netip.MustParseAddr("127.0.0.1"): "lo", netip.MustParseAddr("10.0.0.11"): "eno1", netip.MustParseAddr("fd00::11"): "ib0"}
	if home != "/home/my name" || reached.String() != "10.0.0.11" || !maps.Equal(interfaces, want) {
		t.Errorf("home %q, reached %s, interfaces %v", home, reached, interfaces)
	}
	if home, reached, _ := parseDescription("/home/me\n\n"); home != "/home/me" || reached.IsValid() {
		t.Errorf("with no SSH_CONNECTION: home %q, reached %s", home, reached)
	}
}

func TestParseSockets(t *testing.T) {
	used, listening := ParseSockets([]byte(`  sl  local_address rem_address   st tx_queue rx_queue
   0: 00000000:08AE 00000000:0000 0A 00000000:00000000
   1: 0100007F:08AE 0100007F:C000 01 00000000:00000000
   0: 00000000000000000000000000000000:4E20 00000000000000000000000000000001:0016 06 00000000:00000000
`))
	if !maps.Equal(used, map[int]bool{2222: true, 20000: true}) || !listening[2222] || listening[20000] {
		t.Errorf("used %v, listening %v", used, listening)
	}
}
