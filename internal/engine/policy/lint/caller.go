package lint

import (
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy"
)

// CallerClaims describes the claims that the gateway reads from JWTs.
type CallerClaims struct{ HasUser, HasGroups bool }

// CheckCallerReferences adds a warning for each tool whose entry in p depends on a caller's value that
// claims does not provide, or on a name that is both an argument and a caller's value.
func (r *Report) CheckCallerReferences(p *policy.Policy, servers []policy.Server, claims CallerClaims) {
	p = p.Bind(servers)
	isConfigured := claims.HasUser || claims.HasGroups
	for _, server := range servers {
		for _, tool := range listTools(server) {
			entry := p.Tool(tool.name)
			if entry == nil {
				continue
			}
			if entry.AllowedGroups != nil && !claims.HasGroups {
				r.addWarning(tool.name, "has allow_groups, but app.groups_claim is not set, so it is denied and hidden for every caller")
			}
			for _, name := range entry.UnprefixedCallerNames {
				switch isDeclared := slices.Contains(tool.listArgumentNames(), name); {
				case isDeclared && isConfigured:
					r.addWarning(tool.name, "a rule reads %s, which is both an argument and the caller's value, so it denies calls; "+
						"write $.%[1]s for the argument, or @%[1]s for the caller's value", name)
				case !isDeclared && !isConfigured:
					r.addWarning(tool.name, "a rule reads %s, which the tool's schema lacks, and neither app.user_claim nor app.groups_claim is set; "+
						"set one of them, or write $.%[1]s for an undeclared argument", name)
				case !isDeclared && (name == "user" && !claims.HasUser || name == "groups" && !claims.HasGroups):
					r.addWarning(tool.name, "a rule reads %s, but app.%[1]s_claim is not set, so it denies calls", name)
				}
			}
		}
	}
}
