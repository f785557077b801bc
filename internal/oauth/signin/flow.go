package signin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/oauth"
	"github.com/sentinel/sentinel/internal/store"
)

// FlowLifetime is the time from [Service.BeginFlow] within which the user must authorize Sentinel.
const FlowLifetime = 10 * time.Minute

// ErrWrongAccount means that one account tried to continue the sign-in of another.
var ErrWrongAccount = errors.New("this sign-in was started for another user, so nothing was connected")

// FlowError is a failure that the tool server, its authorization server or the configuration caused.
type FlowError struct{ error }

// Redirect describes where the authorization server sends the browser.
type Redirect struct {
	URL string
	// MetadataURL is a client ID metadata document that lists URL, or empty. It is the last choice of
	// client, since the authorization server may be unable to reach it.
	MetadataURL string
}

// flow is the encrypted content of a pending sign-in.
type flow struct {
	Client         oauth.Client `json:"client"`
	RedirectURL    string       `json:"redirect_url"`
	Verifier       string       `json:"verifier"`
	Scopes         []string     `json:"scopes,omitempty"`
	RequiresIssuer bool         `json:"requires_issuer"`
}

// BeginFlow starts a sign-in for owner, in place of any pending one. It returns the URL to open in a
// browser, and the state parameter of the authorization response.
func (s *Service) BeginFlow(ctx context.Context, owner account.ID, redirect Redirect) (authorizationURL, state string, err error) {
	previous, err := s.loadGrant(ctx, owner)
	if err != nil && !errors.Is(err, store.ErrNoOAuthGrant) {
		return "", "", err
	}
	discovery, err := s.discoverIssuer(ctx, owner)
	if err != nil {
		return "", "", FlowError{err}
	}
	discovery.Scopes = selectScopes(discovery, previous)
	client, err := s.selectClient(ctx, discovery, redirect)
	if err != nil {
		return "", "", FlowError{err}
	}
	pending := flow{client, redirect.URL, oauth2.GenerateVerifier(), discovery.Scopes, discovery.AuthorizationResponseIssParameterSupported}
	state = rand.Text()
	if err := s.Store.PutOAuthFlow(ctx, s.server, owner, state, FlowLifetime, pending); err != nil {
		return "", "", err
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(pending.Verifier)}
	if client.Resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", client.Resource))
	}
	config := oauth2.Config{ClientID: client.ID, RedirectURL: redirect.URL, Scopes: pending.Scopes, Endpoint: oauth2.Endpoint{AuthURL: strings.TrimSpace(discovery.AuthorizationEndpoint)}}
	return config.AuthCodeURL(state, options...), state, nil
}

func (s *Service) discoverIssuer(ctx context.Context, owner account.ID) (oauth.Discovery, error) {
	challenge, err := s.FetchChallenge(ctx, owner)
	if err != nil {
		return oauth.Discovery{}, err
	}
	discovery, err := oauth.Discover(ctx, s.serverURL, s.config, challenge)
	switch methods := discovery.CodeChallengeMethodsSupported; {
	case err != nil:
	case discovery.AuthorizationEndpoint == "":
		err = errors.New("the authorization server's metadata has no https authorization_endpoint")
	case !slices.Contains(methods, "S256") && (len(methods) > 0 || s.config.Issuer == ""):
		err = errors.New("the authorization server does not advertise PKCE with S256; if it supports PKCE and advertises no method, set oauth.issuer")
	}
	return discovery, err
}

// selectScopes adds to discovery.Scopes those of a step-up, and offline_access, which requests a refresh
// token. Without other scopes, offline_access would replace the authorization server's defaults.
func selectScopes(discovery oauth.Discovery, previous grant) []string {
	const offlineAccess = "offline_access"
	scopes := discovery.Scopes
	if previous.RequiredScopes != "" && previous.Client.Issuer == discovery.Issuer {
		scopes = oauth.MergeScopes(scopes, previous.Scopes, oauth.ParseScopes(previous.RequiredScopes))
	}
	if len(scopes) > 0 && slices.Contains(discovery.ScopesSupported, offlineAccess) {
		scopes = oauth.MergeScopes(scopes, []string{offlineAccess})
	}
	return scopes
}

// selectClient returns the client for one sign-in. A dynamic registration is never reused, because an
// authorization server that has deleted it would reject every sign-in without notifying Sentinel.
func (s *Service) selectClient(ctx context.Context, discovery oauth.Discovery, redirect Redirect) (oauth.Client, error) {
	switch {
	case s.config.ClientID != "":
		client := discovery.NewClient(s.config.ClientID, string(s.config.ClientSecret))
		client.Secret = "" // see addConfiguredSecret
		return client, oauth.IssuerVerifier(s.Store.PinIssuer).CheckIssuer(ctx, s.serverURL, s.config, discovery.Issuer)
	case discovery.ClientIDMetadataDocumentSupported && s.config.ClientMetadataURL != "":
		return discovery.NewClient(s.config.ClientMetadataURL, ""), nil
	case discovery.RegistrationEndpoint != "":
		return discovery.RegisterClient(ctx, redirect.URL)
	case discovery.ClientIDMetadataDocumentSupported && redirect.MetadataURL != "":
		return discovery.NewClient(redirect.MetadataURL, ""), nil
	}
	return oauth.Client{}, errors.New("the authorization server has no dynamic client registration; register a client with it, and set oauth.client_id")
}

// FinishFlow exchanges the code in response, the query of an authorization response, and stores the tokens
// for owner. The flow ends whatever the result. It fails with [store.ErrNoOAuthFlow], or with
// [ErrWrongAccount] unless owner began the flow.
func (s *Service) FinishFlow(ctx context.Context, owner account.ID, actor audit.Actor, response url.Values) error {
	var pending flow
	initiator, err := s.Store.TakeOAuthFlow(ctx, s.server, response.Get("state"), &pending)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // the code can be used only once
	event := audit.ServerSignIn{Actor: actor, Outcome: audit.SignedIn, Issuer: audit.Text(pending.Client.Issuer), Scopes: audit.Text(strings.Join(pending.Scopes, " "))}
	if initiator != owner {
		event.Outcome = audit.SignInRejected
		return errors.Join(ErrWrongAccount, s.Store.RecordSignInEvent(ctx, s.server, initiator, event))
	}
	if err := pending.checkResponse(response); err != nil {
		return FlowError{err}
	}
	granted := credentials{Client: pending.Client, Scopes: pending.Scopes}
	granted.Token, granted.RefreshToken, err = s.addConfiguredSecret(pending.Client).RequestToken(ctx, url.Values{
		"grant_type": {"authorization_code"}, "code": {response.Get("code")}, "redirect_uri": {pending.RedirectURL}, "code_verifier": {pending.Verifier},
	})
	if err != nil {
		return FlowError{err}
	}
	granted.Token.GrantID = rand.Text()
	return s.Store.PutOAuthGrant(ctx, s.server, owner, granted.Token.GrantID, granted, event)
}

// checkResponse validates iss (RFC 9207) first, since an error from another issuer must not be shown.
func (f flow) checkResponse(response url.Values) error {
	switch {
	case (f.RequiresIssuer || response.Has("iss")) && !slices.Equal(response["iss"], []string{f.Client.Issuer}):
		return errors.New("the authorization response's iss parameter is missing or names another authorization server")
	case response.Has("error"):
		return fmt.Errorf("the authorization server responded with the error %.64q", response.Get("error"))
	case response.Get("code") == "":
		return errors.New("the authorization response has no code parameter")
	}
	return nil
}
