package limiter

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

func generateKeyValue(random *rand.Rand) string {
	fragments := []string{"a", "A", "/", "%", "%2F", "%25", "2", "5", "F", " ", "%20", "\u017f", "\xff", "%ff"}
	var value strings.Builder
	for range random.IntN(5) {
		value.WriteString(fragments[random.IntN(len(fragments))])
	}
	return value.String()
}

func TestKeyTextsAreDistinctAndCanonical(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	key := Key{{Source: ratelimits.ClaimKey, Name: "sub"}, {Source: ratelimits.TenantKey}, {Source: ratelimits.HeaderKey, Name: "X-User"}}
	valuesByText := map[string][3]string{}
	for range 20_000 {
		claim, tenant, header := generateKeyValue(random), generateKeyValue(random), generateKeyValue(random)
		text, values := key.JoinValues([]string{claim, tenant, header}), [3]string{claim, tenant, NormalizeKeyValue(header)}
		if earlier, exists := valuesByText[text]; exists && earlier != values {
			t.Fatalf("%q and %q both have the key text %q", earlier, values, text)
		}
		valuesByText[text] = values
		if canonical, parsedTenant := key.parseText(text); canonical != text || parsedTenant != tenant {
			t.Fatalf("parseText(%q) = %q, %q; expected the same text and the tenant %q", text, canonical, parsedTenant, tenant)
		}
	}
}

func TestKeyNamespaces(t *testing.T) {
	const releasedName = "sentinel:v1:822b33ad87c148a0a20a5ba7cd5ebcaa68d36a18e7aad165554903f52ca82757:api:1"
	for key, expectedKind := range map[string]bucket.IdentityKind{
		`tenant`: bucket.Tenant, `[tenant, "claim:sub"]`: bucket.Tenant, `global`: bucket.Process,
		`[address, "header:X-User"]`: bucket.ClientChosen, `"path:org"`: bucket.ClientChosen, `address`: bucket.Address,
	} {
		e, _ := startSinglePolicy(t, ratelimits.MemoryURL, "algorithm: sliding_window, limit: 1, key: "+key).Endpoint("api")
		namespace := e.base.tenants
		if namespace.IdentityKind != expectedKind {
			t.Errorf("key %s: identity kind = %d, expected %d", key, namespace.IdentityKind, expectedKind)
		}
		if name := string(bucket.Key{Namespace: namespace, ID: "acme"}.AppendName(nil)); (name == releasedName) != (key == "tenant") {
			t.Errorf("key %s: Redis name = %s; expected %s only for the default key", key, name, releasedName)
		}
	}
}
