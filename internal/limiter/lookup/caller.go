package lookup

import (
	"slices"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
)

// The keys of [Caller.Values] that are not specific to one policy.
const (
	TenantPart  = string(ratelimits.TenantKey)
	AddressPart = string(ratelimits.AddressKey)
	CookiePart  = "cookie"
)

// Caller is the known identity of a caller.
type Caller struct {
	// Values has the caller's values by key part, such as "tenant" or "header:X-Team".
	Values map[string]string
	// Plan is empty if it is unknown.
	Plan string
	// APIKeyPlans replaces Plan for a request that needs an API key, unless it is empty.
	APIKeyPlans      []string
	HasInvalidAPIKey bool
}

// ListParts returns the keys of [Caller.Values] that select the buckets of e.
func ListParts(e *limiter.Endpoint) (parts []string) {
	if e.Identity == ratelimits.Anonymous {
		return []string{AddressPart, CookiePart}
	}
	if e.Key == nil {
		return []string{TenantPart}
	}
	for _, part := range e.Key {
		if part.Source != ratelimits.GlobalKey {
			parts = append(parts, part.String())
		}
	}
	return parts
}

func (c *Caller) hasPart(part string) bool {
	_, exists := c.Values[part]
	return exists
}

// isSubjectTo reports whether c has a value that selects a bucket of e.
func (c *Caller) isSubjectTo(e *limiter.Endpoint) bool {
	return slices.ContainsFunc(ListParts(e), c.hasPart)
}

// listMissingParts returns the distinct parts that endpoints need and c lacks.
func (c *Caller) listMissingParts(endpoints []*limiter.Endpoint) (parts []string) {
	for _, e := range endpoints {
		parts = append(parts, slices.DeleteFunc(ListParts(e), c.hasPart)...)
	}
	slices.Sort(parts)
	return slices.Compact(parts)
}

// listSubjects returns the buckets of e that the values of c identify on plan.
func (c *Caller) listSubjects(e *limiter.Endpoint, plan string) (subjects []limiter.Subject) {
	if e.Identity == ratelimits.Anonymous {
		if c.hasPart(AddressPart) {
			subjects = append(subjects, limiter.Subject{Address: c.Values[AddressPart]})
		}
		if c.hasPart(CookiePart) {
			subjects = append(subjects, limiter.Subject{Cookie: c.Values[CookiePart]})
		}
		return subjects
	}
	if len(c.listMissingParts([]*limiter.Endpoint{e})) > 0 {
		return nil
	}
	subject := limiter.Subject{Tenant: c.Values[TenantPart]}
	if slices.Equal(e.Key, limiter.Key{{Source: ratelimits.AddressKey}}) {
		subject = limiter.Subject{Address: c.Values[AddressPart]}
	} else if e.Key != nil {
		values := make([]string, len(e.Key))
		for i, part := range e.Key {
			values[i] = c.Values[part.String()]
		}
		subject.Tenant = e.Key.JoinValues(values)
	}
	if slices.Contains(e.ListPlans(), plan) { // any other plan has the base limit
		subject.Plan = plan
	}
	return []limiter.Subject{subject}
}

func needsAPIKey(e *limiter.Endpoint) bool { return e.Identity == ratelimits.APIKey }

// listPlans returns the plans that a request of c under endpoints can have. No store records the plan
// in a JWT, so an unknown plan yields all of them.
func (c *Caller) listPlans(endpoints []*limiter.Endpoint) []string {
	if len(c.APIKeyPlans) > 0 && slices.ContainsFunc(endpoints, needsAPIKey) {
		return c.APIKeyPlans
	}
	plans := []string{c.Plan}
	for _, e := range endpoints {
		if c.Plan == "" {
			plans = append(plans, e.ListPlans()...)
		}
	}
	slices.Sort(plans)
	return slices.Compact(plans)
}
