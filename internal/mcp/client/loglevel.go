package client

import (
	"context"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// lowerLogLevel makes a legacy server send log messages of at least level. The level applies to the
// entire session, so it is never raised, and messages are filtered for each client.
func (s *session) lowerLogLevel(ctx context.Context, level string) {
	isLevelSet := func() bool {
		current := s.logLevel.Load()
		return current != nil && mcp.IsLogLevelEnabled(*current, level)
	}
	if level == "" || level == mcp.LogLevelUnset || isLevelSet() || !s.handshake.Load().hasCapability("logging") {
		return
	}
	select {
	case s.logLevelLock <- struct{}{}:
		defer func() { <-s.logLevelLock }()
	case <-ctx.Done():
		return
	}
	if isLevelSet() {
		return
	}
	// Calls block on this request, so a server that ignores the request delays them by probeTimeout.
	bounded, cancel := context.WithTimeout(ctx, s.server.limits.probeTimeout)
	defer cancel()
	params := rawjson.Value{}.With("level", rawjson.String(level))
	_, _ = s.sendRequest(bounded, account.ID{}, mcp.Request{Method: mcp.SetLogLevel, Params: params})
	if ctx.Err() == nil {
		s.logLevel.Store(new(level))
	}
}
