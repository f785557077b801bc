package server

import (
	"context"
	"net/http"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/mcp"
	mcpserver "github.com/sentinel/sentinel/internal/mcp/server"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/telemetry"
)

// serveMCP serves /mcp. Its stack frame must stay small, because it is on the stack of every open stream,
// and Go shrinks a stack only if less than a quarter of it is in use.
func (s *Server) serveMCP(w http.ResponseWriter, r *route.Request) error {
	caller, release, err := s.prepareMCPRequest(r)
	if err != nil {
		return err
	}
	defer release()
	s.mcpHandler.Serve(w, r.Request, caller, r.BodyBytes)
	return nil
}

// prepareMCPRequest replaces the context of r, and returns its sender. With a run token, r is cancelled when
// the run ends. With another credential, an admitted call finishes, and only streams end when the credential
// becomes invalid. Unless err is set, release must be called when r has been served.
func (s *Server) prepareMCPRequest(r *route.Request) (caller *mcpserver.Caller, release func(), err error) {
	lifetime, release := context.Background(), func() {}
	switch {
	case r.Caller.RunID != "":
		opener, runContext, err := s.Engine.FindTask(r.Context(), r.Caller.RunID)
		if err != nil {
			return nil, nil, err
		} else if opener.Tenant == "" {
			return nil, nil, authn.ErrUnauthenticated
		}
		ctx, cancel := context.WithCancel(r.Context())
		stop := context.AfterFunc(runContext, cancel)
		r.Request, lifetime = r.WithContext(ctx), runContext
		release = func() {
			stop()
			cancel()
		}
	case r.Method == http.MethodGet || r.Header.Get(mcp.HeaderMethod) == mcp.Listen: // mcpHandler verifies that the header matches the body
		release = s.WatchCredential(r)
	}
	r.Request = telemetry.WithHeaderParent(r.Request)
	lifetime = telemetry.WithRemoteParent(lifetime, r.Header.Get(telemetry.TraceparentKey)) // the parent context of a legacy call
	return s.newMCPCaller(lifetime, r), release, nil
}

func (s *Server) newMCPCaller(lifetime context.Context, r *route.Request) *mcpserver.Caller {
	owner := r.Caller.RunID
	if owner == "" {
		owner = "tenant " + r.Caller.Tenant
	}
	return &mcpserver.Caller{Tenant: r.Caller.Tenant, User: r.Caller.User, Owner: owner, Service: s.Gateway.For(r.Caller), Lifetime: lifetime, Memory: r.Memory}
}
