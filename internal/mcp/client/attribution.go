package client

import (
	"github.com/sentinel/sentinel/internal/account"
)

// A server's request or log message on stdio or on a GET stream has no call id. It may concern any
// earlier call, finished or not, so it is delivered only if the session cannot carry messages of more
// than one account.

// recordAccount records that owner is about to send account-specific data over conn.
func (conn *connection) recordAccount(owner account.ID) {
	first := conn.firstAccount.Load()
	if first == nil {
		conn.firstAccount.CompareAndSwap(nil, new(owner))
		first = conn.firstAccount.Load()
	}
	if *first != owner {
		conn.hasMultipleAccounts.Store(true)
	}
}

// mayMixAccounts reports whether a message without a call id may concern an account other than its
// recipient. A sessionless server can write to any of its open GET streams, including those of other
// connections and other replicas.
func (s *session) mayMixAccounts() bool {
	return s.conn.hasMultipleAccounts.Load() || s.isSessionless() && !s.server.options.SingleTenant
}
