package subnet

import (
	"net/netip"
	"syscall"
)

// HostRoutes returns the IPv4 destinations of every routing table; VPNs often
// have one of their own.
func HostRoutes() ([]netip.Prefix, error) {
	dump, err := syscall.NetlinkRIB(syscall.RTM_GETROUTE, syscall.AF_INET)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(dump)
	if err != nil {
		return nil, err
	}
	var routes []netip.Prefix
	for _, message := range messages {
		if message.Header.Type != syscall.RTM_NEWROUTE || len(message.Data) < syscall.SizeofRtMsg {
			continue
		}
		length := int(message.Data[1]) // rtm_dst_len
		if length < 8 {
			continue // a default route, whole or in parts
		}
		attributes, err := syscall.ParseNetlinkRouteAttr(&message)
		if err != nil {
			return nil, err
		}
		for _, attribute := range attributes {
			if addr, ok := netip.AddrFromSlice(attribute.Value); ok && attribute.Attr.Type == syscall.RTA_DST {
				routes = append(routes, netip.PrefixFrom(addr, length))
			}
		}
	}
	return routes, nil
}
