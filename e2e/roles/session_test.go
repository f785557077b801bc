package roles_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/sentinel/sentinel/internal/testenv"
)

// expiredLifetime is shorter than the margin by which an OAuth client considers an access token expired.
const expiredLifetime = 5 * time.Second

// CreateAccessAndRefreshTokens rotates the refresh token: previousToken becomes invalid.
func (p *provider) CreateAccessAndRefreshTokens(_ context.Context, request op.TokenRequest, previousToken string) (tokenID, refreshToken string, expiresAt time.Time, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	refreshToken = rand.Text()
	delete(p.requests, previousToken)
	stored := *request.(*authRequest)
	stored.id = refreshToken
	p.requests[refreshToken] = stored
	return rand.Text(), refreshToken, time.Now().Add(expiredLifetime), nil
}

func (p *provider) TokenRequestByRefreshToken(_ context.Context, refreshToken string) (op.RefreshTokenRequest, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	request, exists := p.requests[refreshToken]
	if !exists || p.isUserDisabled.Load() {
		return nil, errors.New("invalid refresh token")
	}
	return &request, nil
}

func (*authRequest) SetCurrentScopes([]string) {}

func TestSessionEndsWithItsUserAtTheProvider(t *testing.T) {
	t.Parallel()
	addOfflineAccess := func(request *authRequest) { request.Scopes = append(request.Scopes, "offline_access") }
	disableUser := func(p *provider) { p.isUserDisabled.Store(true) }
	for name, test := range map[string]struct {
		options providerOptions
		change  func(*provider)
	}{
		"disabled user":                  {providerOptions{}, disableUser},
		"removal from a group":           {providerOptions{}, func(p *provider) { p.hasRemovedGroups.Store(true) }},
		"disabled user of refresh token": {providerOptions{editRequest: addOfflineAccess}, disableUser},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newTeam(t, test.options, "")
			f.env.WithDatabase(testenv.CreateDatabase(t))
			replicas := f.env.ServeReplicas(2)
			f.provider.registerRedirect(replicas[0].URL + "/")
			writer, reader := getSessionHeaders(f.signIn(replicas[0], "ada")), getSessionHeaders(f.signIn(replicas[0], "ada"))
			for _, replica := range append(replicas, replicas...) {
				assertResponse(t, "write", replica.Do("POST", "/keys", "", `{"tenant": "acme"}`, writer...), 201, "")
			}
			assertResponse(t, "read", replicas[0].Do("GET", "/keys", "", "", reader...), 200, "")

			test.change(f.provider)
			assertResponse(t, "write after the change", replicas[0].Do("POST", "/keys", "", `{"tenant": "acme"}`, writer...), 401, "")
			assertResponse(t, "read on the other replica", replicas[1].Do("GET", "/keys", "", "", writer...), 401, "")
			testenv.WaitUntil(t, "the session that only reads has ended", func() bool { return replicas[0].Do("GET", "/keys", "", "", reader...).Status == 401 })
		})
	}
}
