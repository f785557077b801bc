package httplimit

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
)

// maxKeyValueBytes limits the length of a header or path value in a bucket key.
const maxKeyValueBytes = 1 << 10

// KeyFunc returns the tenant and plan of a request. An error or a blank tenant rejects the request
// with 401.
type KeyFunc func(*http.Request) (tenant, plan string, err error)

// WithKeyFunc returns a copy of l that takes each request's tenant and plan from keyFunc instead of a
// credential.
func (l *Limiter) WithKeyFunc(keyFunc KeyFunc) *Limiter {
	copied := *l
	copied.keyFunc = keyFunc
	return &copied
}

var (
	errBlankTenant    = errors.New("the key function returned a blank tenant")
	errTenantMismatch = errors.New("the API key and the JWT belong to different tenants")
)

// keyValueError means that a request has an unusable value for a part of a bucket key. Its text needs
// no JSON escaping.
type keyValueError struct {
	part    ratelimits.KeyPart
	problem string
}

func (e *keyValueError) Error() string { return e.part.String() + " " + e.problem }

// IsVerifierUnavailable reports whether err means that a credential could not be verified, and not that it
// is invalid.
func IsVerifierUnavailable(err error) bool {
	return errors.Is(err, authn.ErrNoKeys) || errors.Is(err, authn.ErrAPIKeysUnavailable)
}

// newIdentificationVerdict returns the verdict for an error of [Limiter.identifyClient].
func newIdentificationVerdict(err error) Verdict {
	if IsVerifierUnavailable(err) {
		// A 401 would make clients discard valid credentials.
		return Verdict{Status: http.StatusServiceUnavailable, Decision: limiter.Decision{Reason: limiter.ReasonFailClosed, RetryAfter: time.Second}}
	}
	if _, isInvalidValue := errors.AsType[*keyValueError](err); isInvalidValue {
		return Verdict{Status: http.StatusBadRequest, detail: err.Error()}
	}
	if errors.Is(err, errAddressDenied) {
		return Verdict{Status: http.StatusForbidden}
	}
	return Verdict{Status: http.StatusUnauthorized}
}

var errAddressDenied = errors.New("the client's address is not allowed")

// AllowsAddress reports whether the address lists of all enforced endpoints admit the client of r.
func (l *Limiter) AllowsAddress(r *http.Request, endpoints []*limiter.Endpoint) bool {
	var buffer [ratelimits.MaxEndpoints]*limiter.Endpoint
	return !slices.ContainsFunc(l.Refresh(buffer[:0], endpoints), func(e *limiter.Endpoint) bool {
		return !e.Shadow && !e.Addresses.Allows(r.RemoteAddr)
	})
}

// CredentialKinds is a set of the kinds of credential that identify a tenant.
type CredentialKinds struct{ JWT, APIKey bool }

func findCredentialKinds(endpoints []*limiter.Endpoint) (kinds CredentialKinds) {
	for _, e := range endpoints {
		kinds.JWT = kinds.JWT || e.Identity == ratelimits.TenantJWT
		kinds.APIKey = kinds.APIKey || e.Identity == ratelimits.APIKey
	}
	return kinds
}

// identifyClient sets the fields of client that the identities and keys of endpoints need.
func (l *Limiter) identifyClient(r *http.Request, endpoints []*limiter.Endpoint, client *limiter.Caller) (err error) {
	if !l.AllowsAddress(r, endpoints) {
		return errAddressDenied
	}
	if slices.ContainsFunc(endpoints, func(e *limiter.Endpoint) bool { return e.Identity == ratelimits.Anonymous }) {
		client.Address, client.CookieID = authn.ClientAddress(r), l.cookies.Read(r)
	}
	if client.Claims, err = l.identifyTenant(r, findCredentialKinds(endpoints)); err != nil {
		return err
	}
	for _, e := range endpoints {
		if e.Key == nil {
			continue
		}
		text, err := l.readKeyText(r, e, client.Tenant)
		if err != nil {
			return err
		}
		client.Keys = append(client.Keys, limiter.PolicyKey{EndpointID: e.ID, Text: text})
	}
	return nil
}

// identifyTenant returns the tenant and plan of r, or zero claims if kinds is empty.
func (l *Limiter) identifyTenant(r *http.Request, kinds CredentialKinds) (claims authn.Claims, err error) {
	if kinds == (CredentialKinds{}) {
		return claims, nil
	}
	if l.keyFunc == nil {
		return l.VerifyCredentials(r.Header, kinds)
	}
	claims.Tenant, claims.Plan, err = l.keyFunc(r)
	if err == nil && strings.TrimSpace(claims.Tenant) == "" {
		err = errBlankTenant
	}
	return claims, err
}

// VerifyCredentials verifies the credential in header for each of kinds, which must not be empty. If
// kinds has both, they must identify one tenant, and the plan is that of the API key.
func (l *Limiter) VerifyCredentials(header http.Header, kinds CredentialKinds) (authn.Claims, error) {
	if !kinds.APIKey {
		return l.Verifier.Authenticate(header)
	}
	key, ok := authn.ReadAPIKey(header)
	if !ok || l.APIKeys == nil {
		return authn.Claims{}, authn.ErrUnknownAPIKey
	}
	claims, err := l.APIKeys.Identify(key)
	if err != nil || !kinds.JWT {
		return claims, err
	}
	tokenClaims, err := l.Verifier.Authenticate(header)
	if err == nil && tokenClaims.Tenant != claims.Tenant {
		err = errTenantMismatch
	}
	return claims, err
}

// readKeyText returns the key text of r under e. All requests that lack a value share the bucket of
// the empty value.
func (l *Limiter) readKeyText(r *http.Request, e *limiter.Endpoint, tenant string) (string, error) {
	values := make([]string, 0, 8)
	for _, part := range e.Key {
		value, problem := tenant, ""
		switch part.Source {
		case ratelimits.ClaimKey:
			var err error
			if value, err = l.Verifier.ReadClaim(r.Header, part.Name); err != nil && !e.Shadow {
				return "", err
			}
		case ratelimits.AddressKey:
			value = authn.ClientAddress(r)
		case ratelimits.PathKey:
			value = r.PathValue(part.Name)
		case ratelimits.HeaderKey:
			value, problem = readHeaderValue(r, part.Name)
		}
		if part.IsClientChosen() && len(value) > maxKeyValueBytes {
			problem = "must be at most " + strconv.Itoa(maxKeyValueBytes) + " bytes"
		}
		if problem != "" {
			if !e.Shadow {
				return "", &keyValueError{part, problem}
			}
			value = "" // a shadow policy rejects no request
		}
		values = append(values, value)
	}
	return e.Key.JoinValues(values), nil
}

// readHeaderValue returns the value of the header with the canonical name, or the reason why an
// upstream might read a different value.
func readHeaderValue(r *http.Request, name string) (value, problem string) {
	if name == "Host" { // net/http moves it out of r.Header
		return strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."), ""
	}
	if len(r.Header[name]) > 1 {
		return "", "must not be repeated"
	}
	for other := range r.Header {
		if other != name && IsHeaderNameVariant(other, name) {
			return "", "must not be sent with other punctuation in its name"
		}
	}
	return r.Header.Get(name), ""
}

// IsHeaderNameVariant reports whether first equals second, ignoring case and punctuation. CGI, WSGI and
// PHP treat such names as one header.
func IsHeaderNameVariant(first, second string) bool {
	if len(first) != len(second) {
		return false
	}
	for i := range len(first) {
		if foldHeaderByte(first[i]) != foldHeaderByte(second[i]) {
			return false
		}
	}
	return true
}

func foldHeaderByte(c byte) byte {
	if lower := c | ('a' - 'A'); 'a' <= lower && lower <= 'z' {
		return lower
	}
	if '0' <= c && c <= '9' {
		return c
	}
	return '-'
}
