package authn

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/golang-jwt/jwt/v5"
	"github.com/maypok86/otter/v2"

	"github.com/sentinel/sentinel/internal/cache"
)

type tokenClaim struct{ token, name string }

func newClaimCache() cache.Cache[tokenClaim, string] {
	return otter.Must(&otter.Options[tokenClaim, string]{
		MaximumWeight: cacheBytes,
		Weigher: func(key tokenClaim, value string) uint32 {
			return uint32(cacheEntryOverheadBytes + len(key.token) + len(value))
		},
	})
}

// ReadClaim verifies the bearer JWT in header, and returns its claim name, or "" if it has no such
// string or integer claim. It fails if the claim is a list of several values.
func (v *TokenVerifier) ReadClaim(header http.Header, name string) (string, error) {
	if _, err := v.Authenticate(header); err != nil {
		return "", err
	}
	token, _ := BearerToken(header)
	values := v.getClaimCache()
	if value, isCached := values.GetIfPresent(tokenClaim{token, name}); isCached {
		return value, nil
	}
	claims := jwt.MapClaims{}
	if _, _, err := v.jwt.Load().parser.ParseUnverified(token, claims); err != nil {
		return "", jwt.ErrTokenMalformed
	}
	var value string
	if items := readClaimValues(claims, name); len(items) == 1 {
		value = items[0]
	} else if len(items) > 1 {
		err := fmt.Errorf("the claim %q in a policy's key is a list of several values; expected one", name)
		v.rejections.Record(err)
		return "", err
	}
	values.Set(tokenClaim{strings.Clone(token), name}, value)
	return value, nil
}
