package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/oauth"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// TokenSource supplies each account's own token for one server. The text of its errors may reach agents.
type TokenSource interface {
	// GetToken returns owner's token, or an empty one. It tries to replace a token that equals rejected.
	GetToken(ctx context.Context, owner account.ID, rejected string) (oauth.Token, error)
	// RequireScopes adds scopes to those that owner's next sign-in requests.
	RequireScopes(ctx context.Context, owner account.ID, scopes []string) error
	// WatchGrants calls onChange with the grant id of each signed-in account after each change, until ctx ends.
	WatchGrants(ctx context.Context, onChange func(grantIDs map[account.ID]string))
}

// SignInOptions configure a server that satisfies [toolserver.Config.SupportsSignIn].
type SignInOptions struct {
	// Tokens is nil if no account can have a token.
	Tokens TokenSource
	// ExplainSignIn returns the instruction with which owner signs in, and the link that the instruction
	// contains, or "".
	ExplainSignIn func(owner account.ID) (instruction, link string)
}

// SetSignIn must be called at most once, before the first request.
func (s *Server) SetSignIn(options SignInOptions) {
	s.remote.signIn = options
	if options.Tokens != nil {
		s.goroutines.Go(func() { options.Tokens.WatchGrants(s.ctx, s.applyGrants) })
	}
}

// IsProtected reports whether the server is configured for sign-in, has required it, or has a signed-in account.
func (s *Server) IsProtected() bool { return s.remote != nil && s.remote.isProtected.Load() }

// SignInRequiredError means that the server rejected a request, which did not run, because the account
// has no valid token or its token lacks a scope.
type SignInRequiredError struct {
	// Link is the page on which the account's user signs in, or empty.
	Link string
	// GrantID is the account's current grant, or empty.
	GrantID string

	status      int
	instruction string
}

func (e *SignInRequiredError) Unwrap() error { return ErrUnavailable }

func (e *SignInRequiredError) Error() string {
	requirement := "sign-in"
	if e.status == http.StatusForbidden {
		requirement = "a new sign-in with more scopes"
	}
	return fmt.Sprintf("the tool server requires %s (received HTTP %d); %s", requirement, e.status, e.instruction)
}

// IsSignInRequired reports whether err is a [*SignInRequiredError].
func IsSignInRequired(err error) bool {
	_, ok := errors.AsType[*SignInRequiredError](err)
	return ok
}

// catalogueAccount is the account whose connection lists the server.
var catalogueAccount = account.ID{Tenant: authn.DefaultTenant}

// newSignInError returns the error for a response with status to a request of owner. token may be nil.
func (r *remote) newSignInError(owner account.ID, status int, token *oauth.Token) error {
	err := &SignInRequiredError{status: status, instruction: "run `sentinel login` for this server"}
	if token != nil {
		err.GrantID = token.GrantID
	}
	if r.signIn.ExplainSignIn != nil {
		err.instruction, err.Link = r.signIn.ExplainSignIn(owner)
	}
	if owner == catalogueAccount && status == http.StatusUnauthorized {
		r.awaitsSignIn.Store(true)
		r.server.reportDown(err)
	}
	return err
}

// errGrantChanged ends a session, since a server binds each session to the identity that opened it.
var errGrantChanged = fmt.Errorf("%w, because its account signed in or out", errSessionExpired)

// applyGrants ends each session whose account has signed in or out, and reconnects each connection that
// awaited a sign-in.
func (s *Server) applyGrants(grantIDs map[account.ID]string) {
	if len(grantIDs) > 0 {
		s.remote.isProtected.Store(true)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.connections {
		switch state, grantID := conn.state.Load(), grantIDs[conn.owner]; {
		case state.session != nil:
			state.session.closeIfGrantChanged(grantID)
		case grantID != "" && IsSignInRequired(state.err):
			sendSignal(conn.connectRequested)
		}
	}
}

// FetchChallenge returns the challenge in the server's response to a listing for owner without a token.
// Some servers protect only calls, so it falls back to the latest challenge to any request.
func (s *Server) FetchChallenge(ctx context.Context, owner account.ID) (oauth.Challenge, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.options.Timeout, newTimeoutError(s.options.Timeout))
	defer cancel()
	header, cookiePairs := s.remote.buildHeader(owner)
	new(cookieStore).setHeader(header, s.remote.address, cookiePairs)
	setPostHeaders(header)
	response, err := s.remote.sendOnce(ctx, http.MethodPost, header, mcp.Message{ID: rawjson.Int(0), Method: mcp.ToolsList}.AppendTo(nil))
	if err != nil {
		return oauth.Challenge{}, err
	}
	defer response.Close()
	if latest := s.remote.latestChallenge.Load(); latest != nil && response.Status != http.StatusUnauthorized {
		return *latest, nil
	}
	return s.remote.parseChallenge(response), nil
}
