package client

import (
	"context"
	"net/http"

	"github.com/sentinel/sentinel/internal/oauth"
)

// tokenRejection describes an HTTP 401 response. token is nil if the request had no token.
type tokenRejection struct {
	token     *oauth.Token
	challenge oauth.Challenge
}

// sendRequest sends a request, with a bearer token if the server uses OAuth. A request that gets HTTP 401
// did not run, so it is retried once with a new token. ctx also limits reading the response body. The
// caller must not use header or modify body afterwards.
func (t *streamableTransport) sendRequest(ctx context.Context, method string, header http.Header, body []byte) (*httpResponse, error) {
	switch {
	case t.remote.clientCredentials != nil:
		return t.sendWithClientCredentials(ctx, method, header, body)
	case t.remote.supportsSignIn:
		return t.sendWithAccountToken(ctx, method, header, body)
	}
	return t.remote.sendOnce(ctx, method, header, body)
}

// sendWithToken makes one attempt at a request. token may be nil.
func (t *streamableTransport) sendWithToken(ctx context.Context, method string, header http.Header, body []byte, token *oauth.Token) (*httpResponse, error) {
	if token != nil {
		t.session.conn.sentTokens.add(*token)
		header.Set("Authorization", "Bearer "+token.Value)
	}
	return t.remote.sendOnce(ctx, method, header, body)
}

func (t *streamableTransport) sendWithClientCredentials(ctx context.Context, method string, header http.Header, body []byte) (*httpResponse, error) {
	var rejection *tokenRejection
	for {
		token, err := t.remote.clientCredentials.getToken(ctx, rejection)
		if err != nil {
			if ctx.Err() == nil {
				t.remote.server.reportDown(err)
			}
			return nil, err
		}
		response, err := t.sendWithToken(ctx, method, header, body, token)
		if err != nil || response.Status != http.StatusUnauthorized {
			return response, err
		}
		if rejection != nil {
			t.remote.clientCredentials.recordFailure(statusError(response.Status))
			return response, nil
		}
		rejection = &tokenRejection{token, t.remote.parseChallenge(response)}
		response.DrainAndClose()
		header = header.Clone()
	}
}

func (r *remote) parseChallenge(response *httpResponse) oauth.Challenge {
	return oauth.ParseChallenge(r.address, response.Header, response.peer)
}
