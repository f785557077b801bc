package gateway

import (
	"strings"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// suspendedCallSet records the server of each call that a legacy server has suspended for a client's
// input. Only that server can resume the call, so the call counts as in flight on it, even after a reload
// has replaced the server.
type suspendedCallSet struct {
	byState sync.Map // the server's requestState to suspendedCall
}

type suspendedCall struct {
	server *registry.Server
	expiry *time.Timer
}

// add records server if its result suspends a call. The caller must have a call in flight on server.
func (s *suspendedCallSet) add(server *registry.Server, result rawjson.Value) {
	state, _ := result.Get("requestState").Text()
	if !mcpclient.IsSuspendedState(state) {
		return
	}
	state = strings.Clone(state) // so that the set does not retain result
	server.RetainCall()
	expiry := time.AfterFunc(mcpclient.SuspensionTimeout, func() {
		if expired := s.take(state); expired != nil {
			expired.EndCall()
		}
	})
	if _, isDuplicate := s.byState.LoadOrStore(state, suspendedCall{server, expiry}); isDuplicate {
		expiry.Stop()
		server.EndCall()
	}
}

// take removes the call with state, and returns its server or nil. The caller must call
// [registry.Server.EndCall] on that server.
func (s *suspendedCallSet) take(state string) *registry.Server {
	found, isSuspended := s.byState.LoadAndDelete(state)
	if !isSuspended {
		return nil
	}
	call := found.(suspendedCall)
	call.expiry.Stop()
	return call.server
}
