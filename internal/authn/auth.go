// Package authn identifies the sender of a request: a tenant, a run or the operator by bearer token or
// JWT, and an anonymous client by address and signed cookie.
package authn

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// DefaultTenant is the tenant of SENTINEL_API_TOKEN, of anonymous callers and of `sentinel stdio`.
const DefaultTenant = "default"

// Role is the privilege class of a credential.
type Role uint8

// The values of [Role]. Each is one bit, so that a route can allow several.
const (
	Tenant    Role = 1 << iota // a tenant's static token or JWT
	Anonymous                  // no credential, if Credentials.Anonymous is set
	Run                        // a run token, which is valid only for /mcp
	Operator                   // the admin token, or a user with the role admin
	Approver                   // a user with the role approver
	Auditor                    // a user with the role auditor
	// ConsoleUser is a tenant's user who has signed in to the console with OpenID Connect. No bearer token
	// has this role.
	ConsoleUser
)

// Has reports whether r includes any of roles.
func (r Role) Has(roles Role) bool { return r&roles != 0 }

// ListNames returns the names of the roles in r, which are the names in the configuration for operator roles.
func (r Role) ListNames() (names []string) {
	for bit, name := range []string{"tenant", "anonymous", "run", "admin", "approver", "auditor", "user"} {
		if r.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return names
}

// Principal is the identity of a request. The zero value is unauthenticated.
type Principal struct {
	Role   Role   // a user with a Subject may have several
	Tenant string // empty for the operator
	RunID  string // set for a run token
	Plan   string // from the JWT, or from the JWT that opened the run
	// User and Attributes have the same source as Plan. User is empty unless app.user_claim is set.
	User string
	account.Attributes
	// Subject is the user of a JWT for admin_audience, or of a console sign-in with OpenID Connect. Tenant and
	// User are then empty. Subject.Tenant may be empty, unless Role has [ConsoleUser].
	Subject account.ID
}

// Account returns the account that owns the runs, approvals and sessions of p.
func (p Principal) Account() account.ID { return account.ID{Tenant: p.Tenant, User: p.User} }

// Credentials are the configured authentication methods.
type Credentials struct {
	Tokens    map[string]strictdecode.Secret // by tenant
	Admin     strictdecode.Secret
	Anonymous bool

	// JWT is nil if JWTs are not accepted. JWTTenant reports whether tenant may authenticate by JWT.
	JWT       *JWT
	JWTTenant func(tenant string) bool
	// FindRunOpener returns the tenant, user and attributes of the principal that opened the run runID,
	// or the zero value if that run is not active.
	FindRunOpener func(runID string) (Principal, error)

	// OperatorJWT is nil if JWTs for admin_audience are not accepted.
	OperatorJWT *JWT
	Roles       RoleGroups
	// HasUsers means that agents' JWTs name a user.
	HasUsers bool

	// Rejections, unless nil, receives the reason for each rejected token.
	Rejections *RejectionLog
}

// ErrUnauthenticated is returned for a missing, invalid or repeated credential.
var ErrUnauthenticated = errors.New("authentication required")

// Authenticator identifies callers.
type Authenticator struct {
	credentials Credentials
	runKey      *keys.MAC
	// byHash is keyed by each token's SHA-256 hash, so that lookup time does not leak the token.
	byHash      map[[sha256.Size]byte]Principal
	replacement atomic.Pointer[Authenticator]
}

// Replace makes a identify all later tokens with next. Credentials.Anonymous and the run key must not differ.
func (a *Authenticator) Replace(next *Authenticator) { a.replacement.Store(next) }

// New returns an authenticator whose run tokens are signed with runKey.
func New(credentials Credentials, runKey *keys.MAC) *Authenticator {
	a := &Authenticator{credentials: credentials, runKey: runKey, byHash: map[[sha256.Size]byte]Principal{}}
	for tenant, token := range credentials.Tokens {
		a.byHash[sha256.Sum256([]byte(token))] = Principal{Role: Tenant, Tenant: tenant}
	}
	if credentials.Admin != "" {
		a.byHash[sha256.Sum256([]byte(credentials.Admin))] = Principal{Role: Operator}
	}
	return a
}

// Identify returns the principal that the Authorization field of header authenticates. It returns
// [ErrUnauthenticated], [ErrNoKeys] or a store error on failure.
func (a *Authenticator) Identify(header http.Header) (Principal, error) {
	if a.credentials.Anonymous && len(header["Authorization"]) == 0 {
		return Principal{Role: Anonymous, Tenant: DefaultTenant}, nil
	}
	token, ok := BearerToken(header)
	if !ok && len(header["Authorization"]) > 0 {
		return a.rejectToken(ErrNotBearer)
	}
	if !ok {
		return Principal{}, ErrUnauthenticated
	}
	return a.IdentifyToken(token)
}

// IdentifyToken returns the principal that token authenticates, with the errors of
// [Authenticator.Identify].
func (a *Authenticator) IdentifyToken(token string) (Principal, error) {
	if next := a.replacement.Load(); next != nil {
		return next.IdentifyToken(token)
	}
	if caller, ok := a.byHash[sha256.Sum256([]byte(token))]; ok {
		return caller, nil
	}
	if rest, ok := strings.CutPrefix(token, runPrefix); ok {
		return a.identifyRun(token, rest)
	}
	caller, err := a.identifyTenantJWT(token)
	if err != nil && !errors.Is(err, ErrNoKeys) && a.credentials.OperatorJWT != nil {
		tenantErr := err
		if caller, err = a.credentials.OperatorJWT.IdentifyOperator(token, a.credentials.Roles); err != nil {
			err = fmt.Errorf("%w; as an operator's JWT: %w", tenantErr, err)
		}
	}
	switch {
	case errors.Is(err, ErrNoKeys):
		return Principal{}, ErrNoKeys
	case err != nil:
		return a.rejectToken(err)
	}
	return caller, nil
}

// identifyTenantJWT returns the principal of token, a JWT for mcp_audience, or the reason to reject it.
func (a *Authenticator) identifyTenantJWT(token string) (Principal, error) {
	if a.credentials.JWT == nil {
		return Principal{}, errUnknownToken
	}
	switch claims, err := a.credentials.JWT.IdentifyUser(token); {
	case err != nil:
		return Principal{}, fmt.Errorf("not a configured token, and not a valid JWT: %w", err)
	case !a.acceptsJWT(claims.Tenant):
		return Principal{}, errTenantNotAdmitted
	default:
		return Principal{Role: Tenant, Tenant: claims.Tenant, Plan: claims.Plan, User: claims.User, Attributes: claims.Attributes}, nil
	}
}

// The reasons for a rejection. They are logged, and never sent to the caller.
var (
	errUnknownToken      = errors.New("not a configured token, and JWTs are not accepted without app.mcp_audience")
	errTenantNotAdmitted = errors.New("the JWT is valid, but its tenant is not in tenant_policies, has a token of its own, or has an invalid name")
	errRunSignature      = errors.New("the run token's signature is invalid")
	errRunEnded          = errors.New("the run token's run has ended, or its tenant was removed")
)

func (a *Authenticator) rejectToken(reason error) (Principal, error) {
	a.credentials.Rejections.Record(reason)
	return Principal{}, ErrUnauthenticated
}

func (a *Authenticator) hasToken(tenant string) bool { return a.credentials.Tokens[tenant] != "" }

// acceptsJWT reports whether tenant may authenticate by JWT. A tenant with a static token may not, so
// that an identity provider cannot impersonate that tenant.
func (a *Authenticator) acceptsJWT(tenant string) bool {
	return a.credentials.JWT != nil && !a.hasToken(tenant) && CheckTenant(tenant) == nil && a.credentials.JWTTenant(tenant)
}

const runPrefix = "sentinel_run_"

// RunToken returns the token of runID, which includes the plan of the principal that opened the run.
// The token is signed, so any replica can verify it.
func (a *Authenticator) RunToken(runID, plan string) string {
	subject := runID
	if plan != "" {
		subject += "-" + hex.EncodeToString([]byte(plan))
	}
	sum := a.runKey.Sum([]byte(subject))
	return runPrefix + subject + "_" + hex.EncodeToString(sum[:20])
}

func (a *Authenticator) identifyRun(token, rest string) (Principal, error) {
	subject, _, _ := strings.Cut(rest, "_")
	runID, digits, _ := strings.Cut(subject, "-")
	plan, _ := hex.DecodeString(digits) // invalid hex fails the comparison below
	if subtle.ConstantTimeCompare([]byte(token), []byte(a.RunToken(runID, string(plan)))) != 1 {
		return a.rejectToken(errRunSignature)
	}
	caller, err := a.credentials.FindRunOpener(runID)
	if err != nil {
		return Principal{}, err
	}
	// The token of an active run becomes invalid when its tenant is removed.
	if !a.hasToken(caller.Tenant) && !a.acceptsJWT(caller.Tenant) {
		return a.rejectToken(errRunEnded)
	}
	caller.Role, caller.RunID, caller.Plan = Run, runID, string(plan)
	return caller, nil
}

// NewToken returns a random token whose prefix contains purpose.
func NewToken(purpose string) strictdecode.Secret {
	return strictdecode.Secret("sentinel_" + purpose + "_" + strings.ToLower(rand.Text()+rand.Text()))
}

// CheckTenant returns an error if name is not a valid tenant name.
func CheckTenant(name string) error {
	const maxTenantBytes = 200
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("a tenant's name cannot be blank")
	case len(name) > maxTenantBytes:
		return errors.New("a tenant's name must be at most 200 bytes")
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("a tenant's name must be UTF-8 without control characters")
	}
	return nil
}

// CheckToken returns an error if token cannot be sent in a header, or is a placeholder.
func CheckToken(token strictdecode.Secret) error {
	if token == "" || strings.ContainsFunc(string(token), func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token must be printable ASCII without spaces")
	}
	return CheckNotPlaceholder(string(token))
}

// CheckAdmin returns an error if the admin token equals a tenant token in tokens.
func CheckAdmin(admin strictdecode.Secret, tokens map[string]strictdecode.Secret) error {
	for tenant, token := range tokens {
		if token == admin && admin != "" {
			return fmt.Errorf("the operator's token equals the token of the tenant %q, whose agents could then approve their own calls; use distinct tokens", tenant)
		}
	}
	return nil
}
