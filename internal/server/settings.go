package server

import (
	"time"

	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter/proxy"
)

// Settings are the settings of a [Server] that a reload can change.
type Settings struct {
	// Proxy is nil if there is no reverse proxy. It must be nil either always or never.
	Proxy *reverseproxy.Config
	// HasToolServers makes /readyz check the store.
	HasToolServers bool
	// MaxResultBytes and MaxCallTimeout are the highest limits of the tool servers that may have calls in
	// flight.
	MaxResultBytes int64
	MaxCallTimeout time.Duration
}

// ApplySettings applies settings to later requests. Calls of ApplySettings must not be concurrent.
func (s *Server) ApplySettings(settings Settings) (err error) {
	s.settings.Store(&settings)
	s.memory.SetCapacity(getMemoryCapacity(max(s.MaxBodyBytes, settings.MaxResultBytes)))
	switch {
	case s.reverseProxy != nil:
		err = s.reverseProxy.Update(*settings.Proxy)
	case settings.Proxy != nil:
		s.reverseProxy, err = proxy.New(*settings.Proxy, s.Frontends.Limiter, s.getFrontendOptions())
	}
	return err
}
