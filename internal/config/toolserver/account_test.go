package toolserver

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestEncodeNameIsInjectiveAndSafe(t *testing.T) {
	safe := regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.@-]*[a-z0-9])?$`)
	parts := []string{"a", "A", "_", "_41", "41", ".", "..", "-", "@", "/", `\`, " ", "é", "e\u0301", "%", "con", "nul", "$", "_tenant-", strings.Repeat("x", 60)}
	random, names := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for range 20_000 {
		name := ""
		for range 1 + random.IntN(4) {
			name += parts[random.IntN(len(parts))]
		}
		encoded := encodeName(name)
		if !safe.MatchString(encoded) || strings.Contains(encoded, "..") || strings.HasPrefix(encoded, "_t") || windowsDeviceName.MatchString(encoded) || len(encoded) > maxEncodedBytes {
			t.Fatalf("encodeName(%q) = %q, which is unsafe", name, encoded)
		}
		if other, found := names[encoded]; found && other != name {
			t.Fatalf("%q and %q are both encoded as %q", name, other, encoded)
		}
		names[encoded] = name
	}
}
