package ratelimits

import (
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// ValidateAddressLists validates the allow_addresses and deny_addresses of the policy or route at.
func ValidateAddressLists(at strictdecode.Value, allowed, denied []string) {
	if list := at.At("allow_addresses"); list.IsPresent() && len(allowed) == 0 {
		list.Errorf("is empty; list an address, or remove the key to allow every address")
	}
	validateAddressRanges(at.At("allow_addresses"), allowed)
	validateAddressRanges(at.At("deny_addresses"), denied)
}

func validateAddressRanges(at strictdecode.Value, ranges []string) {
	for i, text := range ranges {
		if _, ok := authn.ParseAddressRange(text); !ok {
			locateItem(at, i).Errorf("must be an IP address, or a CIDR such as 10.0.0.0/8 or 2001:db8::/32")
		}
	}
}
