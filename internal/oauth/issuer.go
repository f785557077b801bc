package oauth

import (
	"context"
	"errors"
	"net/url"

	"github.com/sentinel/sentinel/internal/config/toolserver"
)

// IssuerVerifier reports whether the credentials of the configured OAuth client clientKey may be sent to
// the authorization server issuer, which the tool server named.
type IssuerVerifier func(ctx context.Context, clientKey, issuer string) (bool, error)

// CheckIssuer fails unless config has an issuer, or verify accepts issuer for the client of config. A nil
// verify accepts any issuer.
func (verify IssuerVerifier) CheckIssuer(ctx context.Context, serverURL *url.URL, config toolserver.OAuth, issuer string) error {
	if config.Issuer != "" || verify == nil {
		return nil
	}
	switch isAllowed, err := verify(ctx, FormatResource(serverURL)+" "+config.ClientID, issuer); {
	case err != nil:
		return errors.New("the pinned authorization server cannot be read from the store")
	case !isAllowed:
		return errors.New("the server names a different authorization server than on first use, so the client secret was not sent; set oauth.issuer to the correct one")
	}
	return nil
}
