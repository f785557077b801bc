package server

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/server/route"
)

// serveRoute runs the middleware and then the handler of target, and writes any error as the response.
func (s *Server) serveRoute(w http.ResponseWriter, r *http.Request, target route.Route) {
	request := route.NewRequest(r, s)
	defer func() { request.Memory.Release() }()
	err := s.checkRequest(w, request, target)
	if err == nil {
		if isChargeDeferred(request, target) {
			w = &deferredLimitWriter{ResponseWriter: w, server: s, request: request}
		}
		err = checkQuery(r.URL)
	}
	if err == nil {
		err = s.callHandler(w, request, target)
	}
	if err != nil {
		s.writeError(w, request, err)
	}
}

// checkRequest admits r and reads its body. The body size limit takes precedence over
// any other rejection, so the chunked body of a rejected request is read and discarded.
func (s *Server) checkRequest(w http.ResponseWriter, r *route.Request, target route.Route) error {
	if r.ContentLength > s.MaxBodyBytes {
		return s.newBodyTooLargeError()
	}
	rejection := s.admitRequest(r, target)
	isAdmitted := rejection == nil && (target.Roles != route.Public || target.HasCredential != nil && target.HasCredential(r.Request))
	if isAdmitted {
		r.Memory = s.memory.NewReservation(getPrincipal(r.Caller))
		raisePriority(r.Request, getPriority(r.Caller))
	} else if rejection == nil && target.IsSignIn {
		isAdmitted, r.Memory = true, s.memory.NewReservation(signInPrincipal)
	}
	switch {
	case r.ContentLength == 0:
	case isAdmitted && (r.Method == http.MethodPost || r.Method == http.MethodPut):
		return s.readBody(w, r)
	case r.ContentLength < 0:
		return cmp.Or(s.skipBody(w, r), rejection)
	}
	return rejection
}

func (s *Server) callHandler(w http.ResponseWriter, r *route.Request, target route.Route) error {
	if target.ReadsPages {
		return s.applyReadLimit(w, r, target.Handle)
	}
	return target.Handle(w, r)
}

// getPriority returns the priority of the connection of an admitted request.
func getPriority(caller authn.Principal) connectionPriority {
	if caller.Role == authn.Anonymous {
		return priorityAnonymous
	}
	return priorityAuthenticated
}

// admitRequest authenticates r, charges the rate limit, and checks that target allows the caller's role.
func (s *Server) admitRequest(r *route.Request, target route.Route) error {
	if target.IsSignIn {
		return s.admitSignIn(r)
	} else if target.Roles == route.Public {
		return nil
	}
	var authErr error
	r.Caller, authErr = s.identifyCaller(r.Request)
	if err := s.checkHostAndOrigin(r); err != nil {
		return err
	}
	if !isChargeDeferred(r, target) {
		if err := s.chargeGlobalLimit(r); err != nil {
			return err
		}
	}
	switch {
	case authErr != nil:
		return authErr
	case !r.Caller.Role.Has(target.Roles):
		return newForbiddenError(r.Caller.Role, target.Roles)
	}
	return nil
}

// admitSignIn is admitRequest for a route with IsSignIn.
func (s *Server) admitSignIn(r *route.Request) error {
	if r.ContentLength < 0 || r.ContentLength > maxSmallBodyBytes {
		return route.Errorf(http.StatusRequestEntityTooLarge, "a sign-in request must have a Content-Length of at most %d", maxSmallBodyBytes)
	}
	if err := s.checkHostAndOrigin(r); err != nil {
		return err
	}
	return s.chargeGlobalLimit(r)
}

// checkQuery rejects a malformed query. [url.URL.Query] would silently drop parameters, such as a cursor.
func checkQuery(requestURL *url.URL) error {
	if requestURL.RawQuery != "" {
		if _, err := url.ParseQuery(requestURL.RawQuery); err != nil {
			return route.Errorf(http.StatusUnprocessableEntity, "the query is malformed: %v", err)
		}
	}
	return nil
}

func newForbiddenError(role, allowedRoles authn.Role) error {
	detail := "this route requires a tenant's token, not the admin token or an operator's JWT"
	switch {
	case role == authn.Run:
		detail = "a run's token is valid only for /mcp"
	case !allowedRoles.Has(authn.Tenant | route.OperatorRoles):
		detail = "this route requires a console sign-in with OpenID Connect"
	case role.Has(route.OperatorRoles|authn.ConsoleUser) && allowedRoles.Has(route.OperatorRoles):
		detail = "this route requires the role " + strings.Join((allowedRoles&route.OperatorRoles).ListNames(), " or ")
	case !allowedRoles.Has(authn.Tenant):
		detail = "this route requires the admin token"
	case role == authn.Anonymous:
		detail = "an anonymous caller cannot open runs"
	}
	return route.Errorf(http.StatusForbidden, "%s", detail)
}
