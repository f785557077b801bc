package server

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/sentinel/sentinel/internal/server/route"
)

// resourceMetadataPath is the well-known path of RFC 9728.
const resourceMetadataPath = "/.well-known/oauth-protected-resource"

// getResourceURLs returns the public URLs of /mcp and of its metadata. Their source is PublicURL, or else
// MCPAudience if that is an HTTP URL, or else r.
func (s *Server) getResourceURLs(r *route.Request) (resourceURL, metadataURL string) {
	const metadataPath = resourceMetadataPath + "/mcp"
	if s.PublicURL != "" {
		return s.PublicURL + "/mcp", s.PublicURL + metadataPath
	}
	resource, err := url.Parse(s.MCPAudience)
	if err != nil || resource.Host == "" || resource.Scheme != "https" && resource.Scheme != "http" {
		resource = &url.URL{Scheme: "http", Host: r.Host, Path: "/mcp"}
		if r.TLS != nil {
			resource.Scheme = "https"
		}
	}
	return resource.String(), (&url.URL{Scheme: resource.Scheme, Host: resource.Host, Path: metadataPath}).String()
}

func (s *Server) newUnauthenticatedError(r *route.Request) *route.Error {
	challenge := "Bearer"
	if s.MCPAudience != "" {
		_, metadataURL := s.getResourceURLs(r)
		challenge += ` resource_metadata="` + metadataURL + `"`
		if len(s.MCPScopes) > 0 {
			challenge += `, scope="` + strings.Join(s.MCPScopes, " ") + `"`
		}
		if r.Header.Get("Authorization") != "" {
			challenge += `, error="invalid_token"` // makes an OAuth client refresh its token
		}
	}
	return route.Errorf(http.StatusUnauthorized, "authentication required").WithHeader("WWW-Authenticate", challenge)
}

func (s *Server) serveResourceMetadata(w http.ResponseWriter, r *route.Request) error {
	if s.MCPAudience == "" {
		return route.Errorf(http.StatusNotFound, "OAuth is not configured on this server; send a Sentinel token as the bearer token")
	}
	resourceURL, _ := s.getResourceURLs(r)
	metadata := route.Object{"resource": resourceURL, "resource_name": "Sentinel", "bearer_methods_supported": []string{"header"}}
	if issuer := s.JWTIssuer; issuer != "" {
		metadata["authorization_servers"] = []string{issuer}
	}
	if len(s.MCPScopes) > 0 {
		metadata["scopes_supported"] = s.MCPScopes
	}
	return route.WriteOK(w, metadata)
}
