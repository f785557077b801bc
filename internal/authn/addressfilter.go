package authn

import (
	"net/netip"
	"slices"
)

// AddressFilter admits or rejects clients by IP address. The zero value admits every client.
type AddressFilter struct{ allowed, denied []netip.Prefix }

// NewAddressFilter returns the filter of two lists whose items [ParseAddressRange] accepts. denied takes
// precedence, and an empty allowed list admits all other addresses.
func NewAddressFilter(allowed, denied []string) AddressFilter {
	parseRanges := func(texts []string) (ranges []netip.Prefix) {
		for _, text := range texts {
			prefix, _ := ParseAddressRange(text) // an invalid prefix contains no address
			ranges = append(ranges, prefix)
		}
		return ranges
	}
	return AddressFilter{parseRanges(allowed), parseRanges(denied)}
}

// ParseAddressRange parses an IP address or a CIDR. It converts an IPv4-mapped range to IPv4.
func ParseAddressRange(text string) (netip.Prefix, bool) {
	prefix, _ := netip.ParsePrefix(text)
	if address, err := netip.ParseAddr(text); err == nil {
		prefix = netip.PrefixFrom(address, address.BitLen())
	}
	if prefix.Addr().Is4In6() {
		const mappingBits = 96
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappingBits)
	}
	return prefix, prefix.IsValid()
}

// Allows reports whether f admits the client at remoteAddr. A filter with any entry rejects a client
// whose address is unknown.
func (f *AddressFilter) Allows(remoteAddr string) bool {
	if len(f.allowed)+len(f.denied) == 0 {
		return true
	}
	address, ok := ParseAddress(remoteAddr)
	// A client can choose the IPv4 address that its 6to4 or Teredo address embeds, so that address can
	// only deny it.
	embedded := extractIPv4(address)
	isDenied := slices.ContainsFunc(f.denied, func(p netip.Prefix) bool { return p.Contains(address) || p.Contains(embedded) })
	return ok && !isDenied && (len(f.allowed) == 0 || slices.ContainsFunc(f.allowed, func(p netip.Prefix) bool { return p.Contains(address) }))
}
