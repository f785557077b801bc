package authn

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/golang-jwt/jwt/v5"
	"github.com/maypok86/otter/v2"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/cache"
)

const (
	clockSkew               = 30 * time.Second
	maxTokenBytes           = 16 << 10
	cacheBytes              = 32 << 20
	cacheEntryOverheadBytes = 160 // the cache's overhead per entry, excluding strings
)

// JWTOptions specify which tokens are accepted.
type JWTOptions struct {
	// Secret verifies HMAC signatures, and Keys verifies public-key signatures. Either may be nil.
	Secret     []byte
	Keys       *KeySet
	Algorithms []string // the first HMAC algorithm is used for signing
	// A token must match one of Audiences and one of Issuers, unless that list is
	// empty. The first of each is used for signing.
	Audiences, Issuers []string
	// AudienceClaim, TenantClaim and PlanClaim are claim names or dotted paths. AudienceClaim defaults to
	// "aud".
	AudienceClaim, TenantClaim, PlanClaim string
	// UserClaim and GroupsClaim are claim names or dotted paths. If UserClaim is set, a token must have
	// that claim.
	UserClaim, GroupsClaim string
	// KeepsClaims makes [JWT.IdentifyUser] return the token's payload.
	KeepsClaims bool
	// IsForOperators makes the tenant claim optional, and rejects a token with one of ForbiddenAudiences.
	IsForOperators     bool
	ForbiddenAudiences []string
	// Plans is the set of configured plans. If the plan claim is a list, its first item in Plans is used.
	Plans map[string]bool
}

// JWT verifies and signs tenants' tokens. It is safe for concurrent use.
type JWT struct {
	options JWTOptions
	parser  *jwt.Parser
	cache   cache.Cache[string, verifiedToken]
}

// Claims is the tenant and plan of a verified token. Plan is empty if the token has no plan claim.
type Claims struct{ Tenant, Plan string }

type verifiedToken struct {
	UserClaims
	expires time.Time
	keys    *publicKeys // the key set version that verified the token; nil for HMAC
}

// NewJWT returns a verifier with an empty cache.
func NewJWT(options JWTOptions) *JWT {
	options.AudienceClaim = cmp.Or(options.AudienceClaim, "aud")
	checks := []jwt.ParserOption{
		jwt.WithValidMethods(options.Algorithms), jwt.WithStrictDecoding(), jwt.WithJSONNumber(),
		jwt.WithExpirationRequired(), jwt.WithIssuedAt(), jwt.WithLeeway(clockSkew),
	}
	return &JWT{
		options: options,
		parser:  jwt.NewParser(checks...),
		cache: otter.Must(&otter.Options[string, verifiedToken]{
			MaximumWeight: cacheBytes,
			Weigher: func(token string, v verifiedToken) uint32 {
				return uint32(cacheEntryOverheadBytes + len(token) + len(v.Tenant) + len(v.Plan) + len(v.User) + v.Size())
			},
		}),
	}
}

// Identify verifies token and returns its claims. Errors contain no part of token, and every error
// except [ErrNoKeys] means that token is invalid.
func (j *JWT) Identify(token string) (Claims, error) {
	claims, err := j.IdentifyUser(token)
	return Claims{claims.Tenant, claims.Plan}, err
}

// IdentifyUser is [JWT.Identify], and also returns the token's user and attributes.
func (j *JWT) IdentifyUser(token string) (_ UserClaims, err error) {
	if len(token) > maxTokenBytes {
		return UserClaims{}, fmt.Errorf("the token is longer than %d bytes", maxTokenBytes)
	}
	result, cached := j.cache.GetIfPresent(token)
	if cached && result.keys != nil && result.keys != j.options.Keys.current.Load() {
		cached = false // the signing key may have been revoked
	}
	if !cached {
		if result, err = j.verifyWithRefresh(token); err != nil {
			return UserClaims{}, err
		}
	}
	if !time.Now().Before(result.expires) { // skew is allowed for nbf and iat only
		j.cache.Invalidate(token)
		return UserClaims{}, jwt.ErrTokenExpired
	}
	if !cached {
		j.cache.Set(strings.Clone(token), result)
	}
	return result.UserClaims, nil
}

// safeParseErrors are the sentinel errors that replace the parser's errors, whose details may quote the token.
var safeParseErrors = []error{
	ErrNoKeys, errNoSuchKey, jwt.ErrTokenSignatureInvalid, jwt.ErrTokenExpired, jwt.ErrTokenNotValidYet, jwt.ErrTokenUsedBeforeIssued,
}

var errNoSuchKey = errors.New("no key has the token's kid and algorithm")

// verifyWithRefresh parses token, and retries after a JWKS refresh if no current key verifies it.
func (j *JWT) verifyWithRefresh(token string) (verifiedToken, error) {
	result, err := j.parseToken(token)
	isKeyUnknown := func() bool {
		return errors.Is(err, ErrNoKeys) || result.keys != nil && (errors.Is(err, errNoSuchKey) || errors.Is(err, jwt.ErrTokenSignatureInvalid))
	}
	if isKeyUnknown() {
		j.options.Keys.refreshOnMiss(func() bool {
			if result.keys != j.options.Keys.current.Load() {
				result, err = j.parseToken(token)
			}
			return !isKeyUnknown()
		})
	}
	return result, err
}

// parseToken verifies text against the current keys. It sets the keys field of its result even on failure.
func (j *JWT) parseToken(text string) (result verifiedToken, err error) {
	claims := jwt.MapClaims{}
	token, err := j.parser.ParseWithClaims(text, claims, func(token *jwt.Token) (any, error) {
		if _, symmetric := token.Method.(*jwt.SigningMethodHMAC); symmetric && len(j.options.Secret) > 0 {
			return j.options.Secret, nil
		} else if symmetric || j.options.Keys == nil {
			return nil, errNoSuchKey
		}
		if result.keys = j.options.Keys.current.Load(); result.keys == nil {
			return nil, ErrNoKeys
		}
		if set := result.keys.findCandidates(token); len(set.Keys) > 0 {
			return set, nil
		}
		return nil, errNoSuchKey
	})
	if err != nil {
		return result, j.classifyError(token, err)
	}
	if _, critical := token.Header["crit"]; critical {
		return result, errors.New("the token has a crit header, and no JWS extension is supported") // RFC 7515, 4.1.11
	}
	if err := j.options.checkIssuerAndAudience(claims); err != nil {
		return result, err
	}
	userClaims, err := j.options.readUserClaims(claims)
	if err != nil {
		return result, err
	}
	expires, err := claims.GetExpirationTime()
	if err != nil {
		return result, jwt.ErrTokenMalformed
	}
	return verifiedToken{userClaims, expires.Time, result.keys}, nil
}

// classifyError maps the parser error err, which may quote token, to an error that is safe to log.
func (j *JWT) classifyError(token *jwt.Token, err error) error {
	if token != nil && token.Method != nil && !slices.Contains(j.options.Algorithms, token.Method.Alg()) {
		return fmt.Errorf("the algorithm %s is not in jwt_algorithm_allowlist", token.Method.Alg()) // Alg is a registered name, so it is safe to log
	}
	if errors.Is(err, jwt.ErrTokenRequiredClaimMissing) {
		return errors.New(`the claim "exp" is missing`)
	}
	for _, cause := range safeParseErrors {
		if errors.Is(err, cause) {
			return cause
		}
	}
	return jwt.ErrTokenMalformed
}

// NoTenant is the tenant header's value for a client that is not a tenant.
const NoTenant = "-"

// IsValidName reports whether an upstream would read name correctly from a header: " acme" would arrive
// as "acme", and [NoTenant] would mean no tenant.
func IsValidName(name string) bool {
	return name != "" && name != NoTenant && name == strings.TrimSpace(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// Sign returns a token for tenant that [JWT.Identify] accepts until ttl elapses.
func (j *JWT) Sign(tenant string, ttl time.Duration) (string, error) {
	return j.SignForUser(account.ID{Tenant: tenant}, nil, ttl)
}

// SignForUser is [JWT.Sign] for a token that also names subject.User and groups, unless they are empty.
func (j *JWT) SignForUser(subject account.ID, groups []string, ttl time.Duration) (string, error) {
	if !IsValidName(subject.Tenant) {
		return "", errors.New("a tenant's name cannot be blank or a single -, start or end with a space, or contain control characters")
	}
	signerIndex := slices.IndexFunc(j.options.Algorithms, func(name string) bool { return slices.Contains(SecretAlgorithms, name) })
	if signerIndex < 0 || len(j.options.Secret) == 0 {
		return "", errors.New("signing requires jwt_secret, and HS256, HS384 or HS512 in jwt_algorithm_allowlist")
	}
	now := time.Now()
	claims := jwt.MapClaims{"iat": now.Unix(), "exp": now.Add(ttl).Unix(), j.options.TenantClaim: subject.Tenant}
	if err := j.options.addUserClaims(claims, subject.User, groups); err != nil {
		return "", err
	}
	if len(j.options.Audiences) > 0 {
		claims[j.options.AudienceClaim] = j.options.Audiences[0]
	}
	if len(j.options.Issuers) > 0 {
		claims["iss"] = j.options.Issuers[0]
	}
	return jwt.NewWithClaims(jwt.GetSigningMethod(j.options.Algorithms[signerIndex]), claims).SignedString(j.options.Secret)
}

// ErrNotBearer is the error for an Authorization header that [BearerToken] rejects.
var ErrNotBearer = errors.New(`expected one Authorization header of the form "Bearer TOKEN"`)

// BearerToken returns the token in the Authorization header. It rejects a repeated header, because an
// upstream might read a different value.
func BearerToken(header http.Header) (token string, ok bool) {
	values := header["Authorization"]
	if len(values) != 1 {
		return "", false
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if token = strings.TrimLeft(token, " "); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return "", false
	}
	return token, true
}
