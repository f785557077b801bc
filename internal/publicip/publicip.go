// Package publicip identifies the IP addresses of the public Internet.
package publicip

import (
	"net/netip"
	"slices"
)

// IsPublic reports whether ip is a global unicast address outside the private and reserved ranges. ip must
// be unmapped, and have no zone.
func IsPublic(ip netip.Addr) bool {
	if bytes := ip.As16(); netip.MustParsePrefix("64:ff9b::/96").Contains(ip) { // NAT64
		ip = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	reserved := []string{"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "240.0.0.0/4", "::/96", "64:ff9b:1::/48", "2002::/16", "fec0::/10"}
	return ip.IsGlobalUnicast() && !ip.IsPrivate() &&
		!slices.ContainsFunc(reserved, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(ip) })
}
