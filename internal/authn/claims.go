package authn

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// findClaim returns the claim with the literal name, or else reads name as a dotted
// path. A member's own name may contain dots, as in "https://a.example/app.plan", so
// the longest member name is tried first. It returns nil if there is no such claim.
func findClaim(object map[string]any, name string) any {
	if value, found := object[name]; found {
		return value
	}
	for end := strings.LastIndexByte(name, '.'); end > 0; end = strings.LastIndexByte(name[:end], '.') {
		if nested, isObject := object[name[:end]].(map[string]any); isObject {
			if value := findClaim(nested, name[end+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// integerPattern also matches 42.0, which issuers that store numbers as floats write.
var integerPattern = lazyregexp.New(`^(-?[0-9]+)(\.0+)?$`)

// readClaimValues returns the string and integer values of the claim name, which is a scalar or a
// list. A value of another type is returned as "".
func readClaimValues(claims map[string]any, name string) []string {
	claim := findClaim(claims, name)
	items, isList := claim.([]any)
	if !isList && claim != nil {
		items = []any{claim}
	}
	values := make([]string, len(items))
	for i, item := range items {
		switch item := item.(type) {
		case string:
			values[i] = item
		case json.Number:
			if match := integerPattern.FindStringSubmatch(item.String()); match != nil {
				values[i] = match[1]
			}
		}
	}
	return values
}

// checkIssuerAndAudience validates claims against o.Issuers and o.Audiences. Its errors never include
// a claim's value.
func (o *JWTOptions) checkIssuerAndAudience(claims map[string]any) error {
	if issuer, _ := claims["iss"].(string); len(o.Issuers) > 0 && !slices.Contains(o.Issuers, issuer) {
		return fmt.Errorf(`the claim "iss" is missing or is not one of jwt_issuer %q`, o.Issuers)
	}
	if len(o.Audiences) == 0 {
		return nil
	}
	audiences := readClaimValues(claims, o.AudienceClaim)
	if len(audiences) == 0 {
		return fmt.Errorf("the claim %q is missing; set jwt_audience_claim to the claim that contains the audience", o.AudienceClaim)
	}
	if !slices.ContainsFunc(audiences, func(audience string) bool { return slices.Contains(o.Audiences, audience) }) {
		return fmt.Errorf("the claim %q contains none of the audiences %q", o.AudienceClaim, o.Audiences)
	}
	return nil
}

func (o *JWTOptions) readTenant(claims map[string]any) (string, error) {
	switch tenants := readClaimValues(claims, o.TenantClaim); {
	case len(tenants) == 0:
		return "", fmt.Errorf("the tenant_claim %q is missing", o.TenantClaim)
	case len(tenants) > 1:
		return "", fmt.Errorf("the tenant_claim %q is a list of several values; expected one", o.TenantClaim)
	case !IsValidName(tenants[0]):
		return "", fmt.Errorf("the tenant_claim %q is not an integer or a valid tenant name", o.TenantClaim)
	default:
		return tenants[0], nil
	}
}

// readPlan returns the plan claim in claims. If the claim is a list, such as of groups or roles,
// readPlan returns the first item that is in o.Plans, or else the first item.
func (o *JWTOptions) readPlan(claims map[string]any) string {
	if o.PlanClaim == "" {
		return ""
	}
	plans := readClaimValues(claims, o.PlanClaim)
	if len(plans) == 0 {
		return ""
	}
	return plans[max(0, slices.IndexFunc(plans, func(plan string) bool { return o.Plans[plan] }))]
}
