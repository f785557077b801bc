package authn

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// EnvJWTSecret is the environment variable that overrides app.jwt_secret.
const EnvJWTSecret = "SENTINEL_JWT_SECRET"

const minSecretLength = 32

// JWTConfig is the JWT settings of a configuration's app section.
type JWTConfig struct {
	Secret     strictdecode.Secret
	JWKSURL    string
	Algorithms []string

	Audience, Issuer             string
	ExtraAudiences, ExtraIssuers []string

	AudienceClaim, TenantClaim, PlanClaim string

	// UserClaim and GroupsClaim apply only to the gateway's tokens.
	UserClaim, GroupsClaim string

	MCPAudience    string
	AdminAudience  string
	AllowAnyTenant bool
}

// AcceptsJWTs reports whether a request under a tenant policy can be authenticated. An identity
// provider signs tokens for many applications, so jwks_url requires jwt_audience.
func (c *JWTConfig) AcceptsJWTs() bool {
	if c.JWKSURL != "" {
		return c.Audience != ""
	}
	return c.Secret != ""
}

// NewSigner returns the signer of tenants' tokens for audience. It has no keys from
// JWKSURL, so verify tokens with a [TokenVerifier].
func (c *JWTConfig) NewSigner(audience string) *JWT {
	options := c.buildOptions()
	options.Audiences = listNonEmpty(audience)
	options.UserClaim, options.GroupsClaim = c.UserClaim, c.GroupsClaim
	return NewJWT(options)
}

func (c *JWTConfig) buildOptions() JWTOptions {
	return JWTOptions{
		Secret:        []byte(c.Secret),
		Algorithms:    slices.Clone(c.Algorithms),
		Issuers:       listNonEmpty(c.Issuer, c.ExtraIssuers...),
		Audiences:     listNonEmpty(c.Audience, c.ExtraAudiences...),
		AudienceClaim: c.AudienceClaim,
		TenantClaim:   c.TenantClaim,
		PlanClaim:     c.PlanClaim,
	}
}

// listNonEmpty returns first and rest, without the empty strings.
func listNonEmpty(first string, rest ...string) []string {
	return slices.DeleteFunc(append([]string{first}, rest...), func(value string) bool { return value == "" })
}

// isSet reports whether the key at is present in the file, or value is non-empty.
func isSet(at strictdecode.Value, value string) bool { return at.IsPresent() || value != "" }

// ValidateSecret records a validation error on at if secret is set and is a placeholder or too short.
func ValidateSecret(at strictdecode.Value, secret strictdecode.Secret) {
	if err := CheckNotPlaceholder(string(secret)); err != nil {
		at.Errorf("%v", err)
	} else if isSet(at, string(secret)) && utf8.RuneCountInString(string(secret)) < minSecretLength {
		at.Errorf("must have at least %d characters; generate one with `openssl rand -hex 32`", minSecretLength)
	}
}

// Validate records each validation error of c on at, the app section. secretAt is the source of
// c.Secret.
func (c *JWTConfig) Validate(at, secretAt strictdecode.Value) {
	ValidateSecret(secretAt, c.Secret)
	if strings.Contains(string(c.Secret), "-----BEGIN") {
		secretAt.Errorf("is a PEM key; as an HMAC secret, it would let anyone who has the key sign tokens; for public keys set jwks_url")
	}
	hasSecret, hasKeySet := c.Secret != "" || secretAt.IsPresent(), isSet(at.At("jwks_url"), c.JWKSURL)
	if c.MCPAudience != "" && !hasSecret && !hasKeySet {
		secretAt.Errorf("is required, because mcp_audience is set; set it here or in %s, or set jwks_url", EnvJWTSecret)
	}
	if hasKeySet {
		c.checkKeySet(at)
	}
	c.checkAlgorithms(at.At("jwt_algorithm_allowlist"), hasSecret, hasKeySet)
	for _, setting := range [][2]string{
		{"tenant_claim", c.TenantClaim}, {"plan_claim", c.PlanClaim}, {"jwt_audience_claim", c.AudienceClaim},
		{"jwt_audience", c.Audience}, {"jwt_issuer", c.Issuer}, {"mcp_audience", c.MCPAudience}, {"admin_audience", c.AdminAudience},
		{"user_claim", c.UserClaim}, {"groups_claim", c.GroupsClaim},
	} {
		// A key with an empty value must not silently disable its check.
		if at, value := at.At(setting[0]), setting[1]; at.IsEmpty() || isSet(at, value) && strings.TrimSpace(value) == "" {
			at.Errorf("is blank; set a value or remove the key")
		}
	}
	c.checkAdminAudience(at, hasSecret || hasKeySet)
	checkExtraValues(at.At("jwt_audience"), c.Audience, c.ExtraAudiences)
	checkExtraValues(at.At("jwt_issuer"), c.Issuer, c.ExtraIssuers)
	if c.AudienceClaim != "" && c.Audience == "" && c.MCPAudience == "" && c.AdminAudience == "" {
		at.At("jwt_audience_claim").Errorf("has no effect without jwt_audience or mcp_audience; set one or remove this key")
	}
	if c.AllowAnyTenant && c.MCPAudience == "" {
		at.At("allow_any_tenant").Errorf("has no effect without mcp_audience; set mcp_audience or remove this key")
	}
}

// checkExtraValues validates rest, the items that follow first in the list setting at.
func checkExtraValues(at strictdecode.Value, first string, rest []string) {
	if first == "" && len(rest) > 0 && !at.IsPresent() {
		at.Errorf("is required, because additional values are set")
	}
	for i, value := range rest {
		if strings.TrimSpace(value) == "" {
			at.Index(i + 1).Errorf("is blank; set a value or remove the key")
		}
	}
}

func (c *JWTConfig) checkKeySet(at strictdecode.Value) {
	if err := CheckKeySetURL(c.JWKSURL); err != nil {
		at.At("jwks_url").Errorf("%v", err)
	}
	const why = "is required with jwks_url, or tokens issued for other applications would be accepted; set it to the %s claim of your application's tokens"
	if !isSet(at.At("jwt_issuer"), c.Issuer) {
		at.At("jwt_issuer").Errorf(why, "iss")
	}
	if !isSet(at.At("jwt_audience"), c.Audience) && c.MCPAudience == "" && c.AdminAudience == "" {
		at.At("jwt_audience").Errorf(why, "aud")
	}
}

func (c *JWTConfig) checkAlgorithms(list strictdecode.Value, hasSecret, hasKeySet bool) {
	usesKeySet := false
	for i, algorithm := range c.Algorithms {
		switch {
		case slices.Contains(PublicKeyAlgorithms, algorithm):
			usesKeySet = true
			if !hasKeySet {
				list.Index(i).Errorf("needs public keys; set jwks_url")
			}
		case !slices.Contains(SecretAlgorithms, algorithm):
			list.Index(i).Errorf("must be one of %s, or with jwks_url one of %s",
				strings.Join(SecretAlgorithms, ", "), strings.Join(PublicKeyAlgorithms, ", "))
		case hasKeySet && !hasSecret:
			list.Index(i).Errorf("needs jwt_secret, since no key from jwks_url is ever used for HMAC; set jwt_secret or remove this algorithm")
		}
	}
	if hasKeySet && !usesKeySet {
		list.Errorf(`must name the algorithm of the keys at jwks_url, such as ["RS256"]`)
	} else if len(c.Algorithms) == 0 && (list.IsPresent() || hasSecret || c.MCPAudience != "") {
		list.Errorf(`must name the algorithms that tokens may use, such as ["HS256"]`)
	}
}
