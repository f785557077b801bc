package config

import (
	"errors"
	"net/url"
	"strings"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// loadPublicURL validates the settings of the protected-resource metadata. It must follow loadCredentials.
func (c *Config) loadPublicURL(l *loader) {
	applyOverrides(l, &c.PublicURL, settingNames{key: "public_url", variable: "SENTINEL_PUBLIC_URL"}, parseString, normalizePublicURL)
	if parsed, err := url.Parse(c.PublicURL); err == nil && parsed.Host != "" {
		c.AllowedHosts = append(c.AllowedHosts, parsed.Hostname())
	}
	checkScopes(l.root.At("app", "mcp_scopes"), c.App.MCPScopes)
	if c.App.MCPScopes != nil && c.App.MCPAudience == "" {
		l.root.At("app", "mcp_scopes").Errorf("has no effect without mcp_audience; set mcp_audience or remove this key")
	}
}

// normalizePublicURL converts *address to the form in which clients compare resource identifiers: a
// lower-case host, no default port and no trailing slash.
func normalizePublicURL(address *string) error {
	parsed, err := url.Parse(*address)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http" || strings.ContainsAny(parsed.Host, `"<>`) {
		return errors.New("must be the URL at which clients reach Sentinel, such as https://sentinel.example.com")
	}
	if parsed.User != nil || strings.ContainsAny(*address, "?#") {
		return errors.New("must not contain a user, a password, a query or a fragment")
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
	parsed.Host = strings.TrimSuffix(strings.ToLower(parsed.Host), defaultPort)
	*address = strings.TrimRight(parsed.String(), "/")
	if strings.HasSuffix(strings.TrimRight(parsed.Path, "/"), "/mcp") {
		return errors.New("must be the URL of Sentinel's root, without the final /mcp")
	}
	return nil
}

// checkScopes records an error for each item of scopes that is not a scope-token of RFC 6749.
func checkScopes(at strictdecode.Value, scopes []string) {
	for i, scope := range scopes {
		if scope == "" || strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
			at.Index(i).Errorf("must be one OAuth scope: printable ASCII without spaces, quotes or backslashes")
		}
	}
}
