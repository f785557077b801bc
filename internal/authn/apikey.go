package authn

import (
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
)

// APIKeyPrefix starts every API key, so that secret scanners can recognize one.
const APIKeyPrefix = "sentinel_key_"

// APIKeyHeader is the canonical name of the header that carries an API key.
const APIKeyHeader = "X-Api-Key"

// The errors of [APIKeyVerifier.Identify].
var (
	ErrUnknownAPIKey      = errors.New("the API key is missing, unknown, expired or revoked")
	ErrAPIKeysUnavailable = errors.New("API keys cannot be verified, because the store is unavailable")
)

// APIKeyVerifier maps API keys to their tenants and plans.
type APIKeyVerifier interface {
	// Identify fails with [ErrUnknownAPIKey] or [ErrAPIKeysUnavailable].
	Identify(key string) (Claims, error)
}

// GenerateAPIKey returns a new API key with at least 128 random bits.
func GenerateAPIKey() string { return APIKeyPrefix + rand.Text() }

// ReadAPIKey returns the value of X-API-Key or, without that header, the bearer token. It rejects a
// repeated header.
func ReadAPIKey(header http.Header) (key string, ok bool) {
	if values := header[APIKeyHeader]; len(values) > 0 {
		return values[0], len(values) == 1
	}
	return BearerToken(header)
}

// DeleteAPIKeys deletes each X-API-Key or Authorization header that contains an API key.
func DeleteAPIKeys(header http.Header) {
	for _, name := range []string{APIKeyHeader, "Authorization"} {
		if slices.ContainsFunc(header[name], func(value string) bool { return strings.Contains(value, APIKeyPrefix) }) {
			delete(header, name)
		}
	}
}
