package server

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/server/route"
)

// buildRoutes returns the server's own routes with those of the API and the console.
func (s *Server) buildRoutes() route.Table {
	mcpMethods := route.Methods{
		http.MethodPost:   {Roles: route.Agents, Handle: s.serveMCP},
		http.MethodGet:    {Roles: route.Agents, Handle: s.serveMCP},
		http.MethodDelete: {Roles: route.Agents, Handle: s.serveMCP, CanEndRunOrSession: true},
	}
	routes := route.Table{
		"/mcp":     mcpMethods,
		"/mcp/{$}": mcpMethods,

		"/healthz":      route.Get(route.Public, serveHealth),
		"/readyz":       route.Get(route.Public, s.serveReadiness),
		"/metrics":      route.Get(route.Auditors, s.serveMetrics),
		"/openapi.json": route.Get(route.RunReaders, s.serveOpenAPI),

		resourceMetadataPath:          route.Get(route.Public, s.serveResourceMetadata),
		resourceMetadataPath + "/mcp": route.Get(route.Public, s.serveResourceMetadata),
	}
	maps.Copy(routes, s.APIRoutes)
	if s.Console != nil {
		maps.Copy(routes, s.Console.Routes())
	}
	return routes
}

// Handler returns the main listener's handler.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, byMethod := range s.buildRoutes() {
		mux.HandleFunc(pattern, s.dispatchByMethod(byMethod))
	}
	notFound := newErrorRoute(route.Errorf(http.StatusNotFound, "no such route; /openapi.json lists the routes"))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { s.serveRoute(w, r, notFound) })
	return s.withFrontends(s.TrustedProxies.Middleware(s.Logger)(mux))
}

// dispatchByMethod returns a handler that selects the route in byMethod by the request's method. The
// ServeMux does not match methods, so that a request with an unsupported method is also authenticated
// and rate-limited.
func (s *Server) dispatchByMethod(byMethod route.Methods) http.HandlerFunc {
	allowed := strings.Join(slices.Sorted(maps.Keys(byMethod)), ", ")
	methodNotAllowed := newErrorRoute(route.Errorf(http.StatusMethodNotAllowed, "method not allowed; this route accepts %s", allowed).WithHeader("Allow", allowed))
	getRoute, hasGet := byMethod[http.MethodGet]
	allowsHead := hasGet && getRoute.Roles == route.Public
	return func(w http.ResponseWriter, r *http.Request) {
		target, ok := byMethod[r.Method]
		if r.Method == http.MethodHead && allowsHead {
			target = getRoute
		} else if !ok {
			target = methodNotAllowed
		}
		s.serveRoute(w, r, target)
	}
}

// newErrorRoute returns a route that responds with err to every authenticated caller.
func newErrorRoute(err error) route.Route {
	return route.Route{Roles: route.Readers | route.Resolvers | route.Agents, Handle: func(http.ResponseWriter, *route.Request) error { return err }}
}

func (s *Server) serveMetrics(w http.ResponseWriter, r *route.Request) error {
	route.SetWriteTimeout(w, route.TransferTimeout)
	s.MetricsHandler.ServeHTTP(w, r.Request)
	return nil
}
