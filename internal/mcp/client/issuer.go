package client

import "github.com/sentinel/sentinel/internal/oauth"

// SetIssuerVerifier restricts the discovery of the client credentials grant if the configuration has no
// issuer. It must be called before the first request.
func (s *Server) SetIssuerVerifier(verify oauth.IssuerVerifier) {
	if s.remote != nil && s.remote.clientCredentials != nil {
		s.remote.clientCredentials.verifyIssuer = verify
	}
}
