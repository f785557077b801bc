package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/store"
)

// DescribedGrant is a grant with a one-line description of what it covers.
type DescribedGrant struct {
	run.Grant
	Description string `json:"description"`
}

// ListGrants returns the grants that query selects, oldest first.
func (s Service) ListGrants(ctx context.Context, query store.GrantQuery) ([]DescribedGrant, error) {
	grants, err := s.Store.ListGrants(ctx, query)
	if err != nil {
		return nil, err
	}
	described := make([]DescribedGrant, len(grants))
	for i, grant := range grants {
		described[i] = DescribedGrant{grant, describeGrant(grant)}
	}
	return described, nil
}

// SearchGrants returns, newest first, the newest query.Limit grants that contain text in their id, owner,
// approver or description, ignoring case. Grants are encrypted, so it reads them in batches until it has enough.
func (s Service) SearchGrants(ctx context.Context, query store.GrantQuery, text string) (matches []DescribedGrant, err error) {
	limit, text := query.Limit, strings.ToLower(text)
	for {
		batch, err := s.ListGrants(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, grant := range slices.Backward(batch) {
			fields := []string{grant.ID, grant.RunID, grant.Tenant, grant.User, grant.GrantedBy, grant.Description, grant.Arguments.String()}
			if strings.Contains(strings.ToLower(strings.Join(fields, " ")), text) {
				matches = append(matches, grant)
			}
		}
		if len(matches) >= limit || len(batch) < query.Limit {
			return matches[:min(limit, len(matches))], nil
		}
		query.Before, query.Limit = &store.GrantCursor{CreatedAtMicros: batch[0].CreatedAt.UnixMicro(), ID: batch[0].ID}, store.MaxPageSize
	}
}

func describeGrant(grant run.Grant) string {
	const maxArgumentBytes = 200 // grant.Arguments has the full text
	description := policy.DescribeCoverage(grant.Coverage)
	if grant.Arguments.Exists() {
		description += " with " + audit.Truncate(string(grant.Arguments.Canonical()), maxArgumentBytes)
	}
	return escape.Line(description)
}

// RevokeGrant deletes the grant or unused approval id, if filter includes its owner.
func (s Service) RevokeGrant(ctx context.Context, actor audit.Actor, filter account.ID, id string) error {
	return s.Store.RevokeGrant(ctx, filter, id, actor)
}
