package app

import "github.com/sentinel/sentinel/internal/oauth"

// SetIssuerVerifier sets the issuer verifier of each server.
func (servers Servers) SetIssuerVerifier(verify oauth.IssuerVerifier) {
	for _, server := range servers {
		server.SetIssuerVerifier(verify)
	}
}
