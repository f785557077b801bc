package authn_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/authn"
)

// FuzzAPIKeyIsNotForwarded checks that a key which is read from the headers is also deleted from them.
func FuzzAPIKeyIsNotForwarded(f *testing.F) {
	key := authn.APIKeyPrefix + "A"
	f.Add(key, "Bearer other")
	f.Add("", "bearer  "+key)
	f.Add(key+"\n"+key, "Bearer "+key)
	f.Fuzz(func(t *testing.T, keyLines, authorizationLines string) {
		header := http.Header{authn.APIKeyHeader: strings.Fields(keyLines), "Authorization": strings.Split(authorizationLines, "\n")}
		key, ok := authn.ReadAPIKey(header)
		if ok && len(header[authn.APIKeyHeader]) > 1 {
			t.Errorf("got the key %q from a repeated header", key)
		}
		authn.DeleteAPIKeys(header)
		if ok && strings.HasPrefix(key, authn.APIKeyPrefix) && strings.Contains(fmt.Sprint(header), key) {
			t.Errorf("got %v, expected no %q", header, key)
		}
	})
}
