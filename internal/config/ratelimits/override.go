package ratelimits

import (
	"errors"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// ParseOverride parses and validates text, a JSON object with the keys of an entry in p.Tenants, and
// returns it with the inherited parameters filled in. p must be validated.
func (p *Policy) ParseOverride(text []byte) (Limits, error) {
	if p.Identity == Anonymous {
		return Limits{}, errors.New("the policy is anonymous, so its clients have no tenant to override")
	}
	root, err := strictdecode.ParseJSON("override", text)
	if err != nil {
		return Limits{}, err
	}
	var limits Limits
	root.Decode(&limits)
	if err := root.Err(); err != nil {
		return Limits{}, err
	}
	params := LimitParams(limits)
	params.validateFlags(root)
	params.inheritFrom(root, p.GetBaseParams())
	params.validateParams(root, p.Algorithm)
	if limits == (Limits{}) && root.Err() == nil {
		root.Errorf("sets no limit parameters; set the keys of %s, unlimited or blocked", p.Algorithm)
	}
	return Limits(params), root.Err()
}

// validateFlags records an error if the entry at combines unlimited or blocked with another key.
func (n *LimitParams) validateFlags(at strictdecode.Value) {
	if n.Unlimited && n.Blocked {
		at.Errorf("has both unlimited and blocked; keep one")
	}
	if !n.Unlimited && !n.Blocked {
		return
	}
	for key, member := range at.Members() {
		if key != "unlimited" && key != "blocked" {
			member.Errorf("does not apply to an entry that is unlimited or blocked; remove it")
		}
	}
}
