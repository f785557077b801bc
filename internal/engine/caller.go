package engine

import (
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/policy"
)

// DescribeCaller returns the value of [policy.State.Caller] for the calls of principal.
func (e *Engine) DescribeCaller(principal authn.Principal) policy.Caller {
	return policy.Caller{
		User: principal.User, Attributes: principal.Attributes,
		IsConfigured: e.options.IdentifiesUsers || principal.User != "" || principal.Groups != nil,
	}
}
