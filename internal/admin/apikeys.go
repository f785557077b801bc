package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/apikey"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/store"
)

// maxAPIKeyFieldBytes limits the tenant, plan and name of an API key.
const maxAPIKeyFieldBytes = 200

// maxKeyTextBytes limits the tenant of an override, and each filter of a listing.
const maxKeyTextBytes = 1 << 10

// InvalidInputError means that an action's arguments are invalid. Its text is safe to show to the operator.
type InvalidInputError struct{ error }

// checkName returns an [InvalidInputError] that names parameter unless value is a valid name of at most
// maxBytes bytes.
func checkName(parameter, value string, maxBytes int) error {
	switch {
	case value == "":
		return InvalidInputError{fmt.Errorf("%s: is required", parameter)}
	case len(value) > maxBytes:
		return InvalidInputError{fmt.Errorf("%s: must be at most %d bytes, not %d", parameter, maxBytes, len(value))}
	case !utf8.ValidString(value) || !authn.IsValidName(value):
		return InvalidInputError{fmt.Errorf("%s: must be UTF-8 without control characters or surrounding spaces, and not a single -", parameter)}
	}
	return nil
}

// checkOptionalName is like checkName, but accepts an empty value.
func checkOptionalName(parameter, value string, maxBytes int) error {
	if value == "" {
		return nil
	}
	return checkName(parameter, value, maxBytes)
}

// APIKeyRequest describes a new API key. Only Tenant is required.
type APIKeyRequest struct {
	Tenant, Plan, Name string
	ExpiresAt          time.Time
}

// CreatedAPIKey is a new key with its record. The key cannot be read again.
type CreatedAPIKey struct {
	store.APIKey
	Key string `json:"key"`
}

// CreateAPIKey generates a key and stores its hash. It fails with [InvalidInputError].
func (s Service) CreateAPIKey(ctx context.Context, actor audit.Actor, request APIKeyRequest) (CreatedAPIKey, error) {
	err := errors.Join(checkName("tenant", request.Tenant, maxAPIKeyFieldBytes),
		checkOptionalName("plan", request.Plan, maxAPIKeyFieldBytes), checkOptionalName("name", request.Name, maxAPIKeyFieldBytes))
	if err != nil {
		return CreatedAPIKey{}, err
	}
	expiresAt := request.ExpiresAt.UTC().Truncate(time.Microsecond)
	if !request.ExpiresAt.IsZero() && (!expiresAt.After(time.Now()) || expiresAt.Year() > 9999) {
		return CreatedAPIKey{}, InvalidInputError{fmt.Errorf("expires_at: must be in the future and before the year 10000, not %s", expiresAt.Format(time.RFC3339))}
	}
	key := authn.GenerateAPIKey()
	record, err := s.Store.CreateAPIKey(ctx, store.APIKey{
		Hash: apikey.Hash(key), Tenant: request.Tenant, Plan: request.Plan, Name: request.Name, ExpiresAt: expiresAt,
	}, actor)
	return CreatedAPIKey{record, key}, err
}

// ListAPIKeys returns the keys that query selects, newest first. It fails with [InvalidInputError].
func (s Service) ListAPIKeys(ctx context.Context, query store.APIKeyQuery) ([]store.APIKey, error) {
	if err := errors.Join(checkFilter("tenant", query.Tenant), checkFilter("search", query.Search)); err != nil {
		return nil, err
	}
	keys, err := s.Store.ListAPIKeys(ctx, query)
	return append([]store.APIKey{}, keys...), err
}

// checkFilter returns an [InvalidInputError] if value cannot be a text parameter of a query.
func checkFilter(parameter, value string) error {
	if !utf8.ValidString(value) || strings.Contains(value, "\x00") || len(value) > maxKeyTextBytes {
		return InvalidInputError{fmt.Errorf("%s: must be UTF-8 of at most %d bytes, without NUL characters", parameter, maxKeyTextBytes)}
	}
	return nil
}

// RevokeAPIKey revokes the key id. It fails with [InvalidInputError] or [store.ErrNoAPIKey].
func (s Service) RevokeAPIKey(ctx context.Context, actor audit.Actor, id string) error {
	if err := checkFilter("id", id); err != nil {
		return err
	}
	return s.Store.RevokeAPIKey(ctx, id, actor)
}
