package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// checkAccountVariables validates the ${tenant} and ${user} references of server, which was decoded from at.
func (c *Config) checkAccountVariables(l *loader, server toolserver.Config, at strictdecode.Value) {
	if !server.HasAccountVariables() {
		return
	}
	if server.Shared {
		at.At("shared").Errorf("cannot be combined with ${tenant} or ${user}, because all callers would use one process or session; remove one of them")
	}
	if server.ConfusesTenants() && c.App.UserClaim != "" && c.App.UserClaim != c.App.TenantClaim && c.admitsSeveralJWTTenants() {
		at.Errorf("uses ${user} without ${tenant}, so users of the same name in two tenants would get the same value; add ${tenant}")
	}
	// A tenant or user may have the name of a directory on the path to the data directory.
	resolved, _ := filepath.EvalSymlinks(c.DataDir)                        // empty if the directory does not exist yet
	paths := filepath.ToSlash(strings.ToLower(c.DataDir + "/" + resolved)) // a file system may ignore case
	names := strings.FieldsFunc(paths, func(character rune) bool { return character == '/' })
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	errorCount := len(l.errs)
	for _, tenant := range names {
		for _, user := range names {
			if len(l.errs) == errorCount {
				c.checkExposure(l, server.ForAccount(account.ID{Tenant: tenant, User: user}))
			}
		}
	}
}

func (c *Config) admitsSeveralJWTTenants() bool {
	return c.App.AllowAnyTenant || len(c.Tenants())-len(c.Tokens) > 1
}
