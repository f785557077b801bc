package route

import (
	"context"
	"net/http"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/inflight"
)

// Request is an HTTP request with the results of the server's middleware.
type Request struct {
	*http.Request
	Caller    authn.Principal
	BodyBytes []byte
	// Memory is set once the request is admitted, and released when the handler returns.
	Memory *inflight.Reservation
	// HasEndedRun is set by a handler that has ended a run; see [Route.CanEndRunOrSession].
	HasEndedRun bool

	watcher CredentialWatcher
}

// CredentialWatcher implements [Request.WatchCredential].
type CredentialWatcher interface {
	WatchCredential(*Request) (stop context.CancelFunc)
}

// NewRequest wraps r, which has not been authenticated yet.
func NewRequest(r *http.Request, watcher CredentialWatcher) *Request {
	return &Request{Request: r, watcher: watcher}
}

// WatchCredential replaces the context of r with one that is cancelled when r's credential
// becomes invalid. The caller must call stop, which also cancels that context.
func (r *Request) WatchCredential() (stop context.CancelFunc) { return r.watcher.WatchCredential(r) }

// Actor returns the audit log's actor for r. It is valid only on a route that requires an operator
// role or a console user. A request without an Authorization header was authenticated by its console session.
func (r *Request) Actor() audit.Actor {
	if len(r.Header["Authorization"]) == 0 {
		return admin.NewActor(r.Caller, audit.ChannelConsole)
	}
	return admin.NewActor(r.Caller, audit.ChannelAPI)
}

// ReserveMemory grows r.Memory by byteCount, or returns an [*Error].
func (r *Request) ReserveMemory(byteCount int64) error {
	if err := r.Memory.Grow(byteCount); err != nil {
		return TranslateMemoryError(err)
	}
	return nil
}
