package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/oauth"
	"github.com/sentinel/sentinel/internal/oauth/signin"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

const connectionsPath = "/console/connections"

// buildConnectionRoutes returns the routes with which users sign in to tool servers. No token that an
// agent holds opens them.
func (h *Handler) buildConnectionRoutes() route.Table {
	const roles, serverPath = authn.ConsoleUser | authn.Operator, connectionsPath + "/{server}"
	return route.Table{
		connectionsPath:             route.Get(roles, h.listConnections),
		serverPath:                  {http.MethodDelete: {Roles: roles, Handle: h.deleteConnection}},
		serverPath + "/start":       route.Post(roles, h.startConnection),
		serverPath + "/finish":      route.Post(roles, h.finishConnection),
		serverPath + "/callback":    route.Get(route.Public, h.redirectCallback),
		serverPath + "/client.json": route.Get(route.Public, h.serveClientMetadata),
	}
}

// selectConnectionOwner returns the account on which r acts: with ?catalogue=true the tenant default,
// whose token lists the tools, and otherwise the signed-in user.
func selectConnectionOwner(r *route.Request) (account.ID, error) {
	switch isCatalogue, err := r.ParseBoolParam("catalogue", false); {
	case err != nil:
		return account.ID{}, err
	case isCatalogue && r.Caller.Role.Has(authn.Operator):
		return account.ID{Tenant: authn.DefaultTenant}, nil
	case isCatalogue:
		return account.ID{}, route.Errorf(http.StatusForbidden, "only an admin can manage the catalogue's connections")
	case !r.Caller.Role.Has(authn.ConsoleUser):
		return account.ID{}, route.Errorf(http.StatusForbidden, "sign in to the console with OpenID Connect, as the user whose connection this is")
	}
	return r.Caller.Subject, nil
}

// findConnection returns the service of the server in the path of r, and the account on which r acts.
func (h *Handler) findConnection(r *route.Request) (*signin.Service, account.ID, error) {
	owner, err := selectConnectionOwner(r)
	if err != nil {
		return nil, owner, err
	}
	for _, service := range h.ListSignInServices() {
		if service.Server.Name == r.PathValue("server") {
			return service, owner, nil
		}
	}
	return nil, owner, route.Errorf(http.StatusNotFound, "no tool server of that name uses sign-in")
}

func (h *Handler) listConnections(w http.ResponseWriter, r *route.Request) error {
	owner, err := selectConnectionOwner(r)
	if err != nil {
		return err
	}
	type connection struct {
		Server string `json:"server"`
		// IsListed reports whether the catalogue has the server's tools.
		IsListed bool `json:"listed"`
		signin.Status
	}
	isListed := map[string]bool{}
	for _, server := range h.Catalogue.Current().Servers {
		isListed[server.Name] = server.Listing != nil
	}
	var connections []connection
	for _, service := range h.ListSignInServices() {
		if !service.IsProtected() {
			continue
		}
		status, err := service.GetStatus(r.Context(), owner)
		if err != nil {
			return err
		}
		connections = append(connections, connection{service.Server.Name, isListed[service.Server.Name], status})
	}
	return route.WriteOK(w, route.Object{"connections": connections})
}

// buildRedirect returns a separate redirect URL for each server, so that an authorization server that
// does not send iss cannot be confused with another.
func (h *Handler) buildRedirect(server string) signin.Redirect {
	base := h.PublicURL + connectionsPath + "/" + url.PathEscape(server)
	redirect := signin.Redirect{URL: base + "/callback"}
	if strings.HasPrefix(base, "https://") {
		redirect.MetadataURL = base + "/client.json"
	}
	return redirect
}

func (h *Handler) startConnection(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		// Account is the parameter of a link from [signin.Service.FormatLink], or empty.
		Account string `key:"account"`
	}
	service, owner, err := h.findConnection(r)
	switch err = cmp.Or(err, r.DecodeBody(&body, nil)); {
	case err != nil:
		return err
	case body.Account != "" && body.Account != h.Store.HashAccount(owner):
		return translateSignInError(signin.ErrWrongAccount)
	case h.PublicURL == "":
		return route.Errorf(http.StatusConflict, "set public_url, to which the authorization server redirects the browser")
	}
	authorizationURL, _, err := service.BeginFlow(r.Context(), owner, h.buildRedirect(service.Server.Name))
	if err != nil {
		return translateSignInError(err)
	}
	return route.WriteOK(w, route.Object{"url": authorizationURL})
}

// redirectCallback passes the authorization response to the console's page, because only the page's
// scripts can authenticate the browser's session.
func (h *Handler) redirectCallback(w http.ResponseWriter, r *route.Request) error {
	fragment := url.Values{"server": {r.PathValue("server")}, "response": {r.URL.RawQuery}}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Location", h.PublicURL+"/#/connections?"+fragment.Encode())
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (h *Handler) finishConnection(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		// Response is the query string of the authorization response.
		Response string `key:"response"`
	}
	service, owner, err := h.findConnection(r)
	if err := cmp.Or(err, r.DecodeBody(&body, nil)); err != nil {
		return err
	}
	response, err := url.ParseQuery(body.Response)
	if err != nil {
		return route.Errorf(http.StatusUnprocessableEntity, "response: must be a query string")
	}
	if err := service.FinishFlow(r.Context(), owner, r.Actor(), response); err != nil {
		return translateSignInError(err)
	}
	return route.WriteOK(w, route.Object{"signed_in": true})
}

func (h *Handler) deleteConnection(w http.ResponseWriter, r *route.Request) error {
	service, owner, err := h.findConnection(r)
	if err != nil {
		return err
	}
	revocationErr, err := service.SignOut(r.Context(), owner, r.Actor())
	if err != nil {
		return translateSignInError(err)
	}
	return route.WriteOK(w, route.Object{"revoked": revocationErr == nil})
}

// serveClientMetadata responds with a client ID metadata document.
func (h *Handler) serveClientMetadata(w http.ResponseWriter, r *route.Request) error {
	redirect := h.buildRedirect(r.PathValue("server"))
	if redirect.MetadataURL == "" {
		return route.Errorf(http.StatusNotFound, "a client ID metadata document requires an https public_url")
	}
	return route.WriteOK(w, struct {
		ClientID string `json:"client_id"`
		oauthex.ClientRegistrationMetadata
	}{redirect.MetadataURL, oauth.NewClientMetadata(redirect.URL)})
}

func translateSignInError(err error) error {
	switch _, isFlowError := errors.AsType[signin.FlowError](err); {
	case isFlowError:
		return route.Errorf(http.StatusBadGateway, "%v", err)
	case errors.Is(err, signin.ErrWrongAccount):
		return route.Errorf(http.StatusForbidden, "%v", signin.ErrWrongAccount)
	case errors.Is(err, store.ErrNoOAuthFlow), errors.Is(err, store.ErrNoOAuthGrant):
		return route.Errorf(http.StatusNotFound, "%v", err)
	}
	return err
}
