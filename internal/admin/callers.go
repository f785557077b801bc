package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/apikey"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/lookup"
	"github.com/sentinel/sentinel/internal/store"
)

// maxAPIKeyPlans limits the plans of one tenant's keys that a lookup evaluates.
const maxAPIKeyPlans = 20

// CallerQuery is what an operator knows about a caller.
type CallerQuery struct {
	// Values has the caller's values by key part, as in [lookup.Caller]. The value of "tenant" may also be
	// an API key or its id.
	Values map[string]string `key:"values"`
	Plan   string            `key:"plan"`
}

// CallerReport is the result of [Service.LookUpCaller].
type CallerReport struct {
	lookup.Report
	APIKey *store.APIKey `json:"api_key,omitempty"`
}

// LookUpCaller returns what the caller's next request would get under each policy and on each of routes,
// and charges nothing. It fails with [InvalidInputError] or [limiter.ErrStore].
func (s Service) LookUpCaller(ctx context.Context, query CallerQuery, routes []reverseproxy.Route) (report CallerReport, err error) {
	if len(query.Values) == 0 {
		return report, InvalidInputError{errors.New("values: specify a tenant, an API key, an address, a cookie or a part of a policy's key")}
	}
	for part, value := range query.Values {
		if err := checkFilter(part, value); err != nil {
			return report, err
		}
	}
	caller := lookup.Caller{Values: query.Values, Plan: query.Plan}
	if tenant := query.Values[lookup.TenantPart]; tenant != "" {
		if report.APIKey, err = s.findAPIKey(ctx, tenant); err != nil {
			return report, err
		}
		if key := report.APIKey; key != nil {
			caller.Values[lookup.TenantPart], caller.APIKeyPlans = key.Tenant, []string{key.Plan}
			caller.HasInvalidAPIKey = !key.RevokedAt.IsZero() || !key.ExpiresAt.IsZero() && !time.Now().Before(key.ExpiresAt)
		} else if query.Plan == "" {
			caller.APIKeyPlans, err = s.Store.ListAPIKeyPlans(ctx, tenant, maxAPIKeyPlans)
		}
		if err != nil {
			return report, err
		}
	}
	report.Report, err = lookup.BuildReport(ctx, s.Limiter, routes, caller)
	if err != nil && !errors.Is(err, limiter.ErrStore) {
		return report, InvalidInputError{err}
	}
	return report, err
}

// findAPIKey returns the record of the API key or key id text, or nil if text is neither.
func (s Service) findAPIKey(ctx context.Context, text string) (_ *store.APIKey, err error) {
	var key store.APIKey
	if strings.HasPrefix(text, authn.APIKeyPrefix) {
		key, err = s.Store.GetAPIKeyByHash(ctx, apikey.Hash(text))
	} else {
		key, err = s.Store.GetAPIKey(ctx, text)
	}
	if errors.Is(err, store.ErrNoAPIKey) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the API keys: %w", err)
	}
	return &key, nil
}
