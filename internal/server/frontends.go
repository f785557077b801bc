package server

import (
	"net/http"
	"strings"

	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/limiter/proxy"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// FrontendOptions configure the limiter's HTTP front ends.
type FrontendOptions struct {
	Limiter *httplimit.Limiter
	// Options are common to all front ends. The server sets OnAuthenticated.
	Options      proxy.Options
	AcceptsJWTs  bool
	ServiceToken strictdecode.Secret
}

// withFrontends serves forward auth and the check API, and passes other requests to next. Forward auth
// bypasses the middleware. The check API is served as a public route, so the body size limit applies
// to it.
func (s *Server) withFrontends(next http.Handler) http.Handler {
	forwardAuth := proxy.NewForwardAuth(s.Frontends.Limiter, s.Frontends.AcceptsJWTs, s.getFrontendOptions())
	checkAPI := proxy.NewCheckAPI(s.Frontends.Limiter, s.Frontends.ServiceToken, s.getFrontendOptions())
	checkRoute := route.Route{Roles: route.Public, HasCredential: checkAPI.IsAuthorized, Handle: func(w http.ResponseWriter, r *route.Request) error {
		checkAPI.Serve(w, r.Request, r.BodyBytes)
		route.SetWriteTimeout(w, route.StallTimeout)
		return nil
	}}
	check := s.TrustedProxies.Middleware(s.Logger)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		checkAPI.AllowOrigin(w, r)
		s.serveRoute(w, r, checkRoute)
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasPrefix(path, proxy.ForwardAuthPath):
			forwardAuth.ServeHTTP(w, r)
			route.SetWriteTimeout(w, route.StallTimeout)
		case proxy.IsCheckAPIPath(path):
			check.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (s *Server) getFrontendOptions() proxy.Options {
	options := s.Frontends.Options
	options.OnAuthenticated = func(r *http.Request) { raisePriority(r, priorityAuthenticated) }
	return options
}
