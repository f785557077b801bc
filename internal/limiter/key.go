package limiter

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/routepattern"
)

// Key is the parsed `key` of a policy. It is nil for the default key.
//
// The key text that identifies a bucket is the value of a single part, or the values of several parts
// joined by keySeparator. In the second form, % and / in a value are percent-encoded, so that different
// lists of values have different texts.
type Key []ratelimits.KeyPart

const keySeparator = "/"

func escapeKeyValue(value string) string {
	return strings.ReplaceAll(strings.ReplaceAll(value, "%", "%25"), keySeparator, "%2F")
}

// NormalizeKeyValue returns the canonical form of a header or path value: percent-decoded, trimmed
// and case-folded. An upstream may treat all values with one canonical form as equal.
func NormalizeKeyValue(value string) string {
	if strings.Contains(value, "%") {
		value = decodeNestedEscapes(value)
	}
	return routepattern.FoldCase(strings.TrimSpace(value))
}

// decodeNestedEscapes percent-decodes text until no valid escape remains, in linear time.
func decodeNestedEscapes(text string) string {
	const escapeLength = len("%FF")
	decoded := make([]byte, 0, len(text))
	for i := range len(text) {
		decoded = append(decoded, text[i])
		for len(decoded) >= escapeLength && decoded[len(decoded)-escapeLength] == '%' {
			start := len(decoded) - escapeLength
			var value [1]byte
			if _, err := hex.Decode(value[:], decoded[start+1:]); err != nil {
				break
			}
			decoded = append(decoded[:start], value[0])
		}
	}
	return string(decoded)
}

// JoinValues returns the key text of values, which has one item for each part of k. It overwrites values.
func (k Key) JoinValues(values []string) string {
	for i, value := range values {
		switch source := k[i].Source; {
		case source == ratelimits.GlobalKey:
			value = string(source)
		case k[i].IsClientChosen():
			value = NormalizeKeyValue(value)
		case source == ratelimits.AddressKey:
			if _, isAddress := authn.ParseAddress(value); isAddress {
				value = authn.NormalizeAddress(value)
			}
		}
		if len(k) > 1 {
			value = escapeKeyValue(value)
		}
		values[i] = value
	}
	return strings.Join(values, keySeparator)
}

// parseText returns the canonical form of a key text, and the name that selects its entry in a policy's
// tenants: the value of the tenant part if k has one, and otherwise the canonical text.
func (k Key) parseText(text string) (canonical, tenant string) {
	values := append(make([]string, 0, 8), text)
	if len(k) > 1 {
		values = values[:0]
		for range len(k) - 1 {
			var value string
			value, text, _ = strings.Cut(text, keySeparator)
			values = append(values, routepattern.Unescape(value))
		}
		values = append(values, routepattern.Unescape(text))
	}
	tenantIndex := k.findTenantIndex()
	if tenantIndex < 0 {
		canonical = k.JoinValues(values)
		return canonical, canonical
	}
	tenant = values[tenantIndex]
	return k.JoinValues(values), tenant
}

// hasBucketsPerTenant reports whether the tenant is one of several parts of k.
func (k Key) hasBucketsPerTenant() bool { return len(k) > 1 && k.findTenantIndex() >= 0 }

func (k Key) findTenantIndex() int {
	return slices.Index(k, ratelimits.KeyPart{Source: ratelimits.TenantKey})
}

// getIdentityKind returns the kind under which a store bounds the buckets of k. Keys with an unverified
// value do not count against the bound of tenants, and header and path values do not count against that of
// addresses.
func (k Key) getIdentityKind() bucket.IdentityKind {
	if slices.ContainsFunc(k, ratelimits.KeyPart.IsClientChosen) {
		return bucket.ClientChosen
	}
	for _, part := range k {
		if part.Source == ratelimits.GlobalKey {
			return bucket.Process
		}
		if !part.IsVerified() {
			return bucket.Address
		}
	}
	return bucket.Tenant
}

// formatNameSuffix returns the part of a Redis key name that separates the buckets of k from those
// that the policy had under another key.
func (k Key) formatNameSuffix() string {
	if k == nil {
		return ""
	}
	sum := sha256.Sum256([]byte(ratelimits.FormatKey(k)))
	return fmt.Sprintf(":k%x", sum[:4])
}

// PolicyKey is the key text of a request under one policy, from [Key.JoinValues].
type PolicyKey struct{ EndpointID, Text string }

// selectBucket returns the ID of the bucket of client under e, which is not anonymous, and its quota.
func (e *Endpoint) selectBucket(client *Caller) (id string, q *quota) {
	if e.Key == nil {
		return client.Tenant, e.findQuota(client.Claims)
	}
	claims := client.Claims
	if index := slices.IndexFunc(client.Keys, func(k PolicyKey) bool { return k.EndpointID == e.ID }); index < 0 {
		id, claims.Tenant = e.Key.parseText(client.Tenant)
	} else {
		id = client.Keys[index].Text
		if e.Key.findTenantIndex() < 0 {
			claims.Tenant = id
		}
	}
	return id, e.findQuota(claims)
}

// NormalizeTenant returns the name under which a policy with the key k looks up the tenant entry or
// override name: the canonical key text if k has no tenant part, and otherwise name itself.
func (k Key) NormalizeTenant(name string) string {
	if k == nil || k.findTenantIndex() >= 0 {
		return name
	}
	canonical, _ := k.parseText(name)
	return canonical
}
