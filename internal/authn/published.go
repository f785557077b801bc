package authn

import (
	"errors"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// publishedSecrets occur in this repository's examples, benchmarks and fixtures.
var publishedSecrets = []string{
	"for-this-example-only-0123456789abcdef",
	"bench-only-secret-0123456789abcdef",
	"bench-only-service-token",
	"a-secret-that-is-for-the-soak-alone",
	"secret-for-tokens-0123456789abcdef",
	"secret-for-cookies-0123456789abcdef",
	"door-secret-for-tokens-0123456789abcdef",
	"door-secret-for-cookies-0123456789abcdef",
	"price-list-service-token-0123456789abcdef",
}

// IsPublishedSecret reports whether secret is published in Sentinel's repository.
func IsPublishedSecret(secret string) bool {
	secret = strings.TrimSpace(secret)
	return strings.Contains(secret, "dev-only-secret") || slices.Contains(publishedSecrets, secret)
}

// placeholderPattern matches a variable reference in the syntax of a shell,
// Kubernetes, cmd.exe or a template engine.
var placeholderPattern = lazyregexp.New(`^\s*(\$[A-Z_][A-Z0-9_]*|\$\(\w+\)|%\w+%|\$?\{\{.*\}\}|\$\{[^}]*\})\s*$`)

// CheckNotPlaceholder fails if secret is an unsubstituted variable reference, whose
// text can be guessed.
func CheckNotPlaceholder(secret string) error {
	if placeholderPattern.MatchString(secret) {
		return errors.New("is an unsubstituted placeholder, not a secret; a variable is written ${NAME}")
	}
	return nil
}
