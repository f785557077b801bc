package proxy

import (
	"net/http"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

// Handler is the reverse proxy.
type Handler struct{ current atomic.Pointer[proxy] }

// New returns the reverse proxy for a validated cfg. Bodies stream for as long as they make progress,
// so the http.Server must not set ReadTimeout or WriteTimeout.
func New(cfg reverseproxy.Config, limits *httplimit.Limiter, options Options) (*Handler, error) {
	p, err := newProxy(cfg, limits, options)
	if err != nil {
		return nil, err
	}
	h := new(Handler)
	h.current.Store(p)
	return h, nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.current.Load().entry.ServeHTTP(w, r)
}

// Update applies the routes and upstream of cfg to later requests. If the upstream is the same, its
// connections are kept. Calls of Update must not be concurrent.
func (h *Handler) Update(cfg reverseproxy.Config) error {
	previous := h.current.Load()
	next, err := newProxy(cfg, previous.limiter, previous.Options)
	if err != nil {
		return err
	}
	if next.upstream.target == previous.upstream.target {
		next.upstream = previous.upstream
	} else {
		defer previous.upstream.closeIdleConnections() // the idle timeout closes those that are in use
	}
	h.current.Store(next)
	return nil
}
