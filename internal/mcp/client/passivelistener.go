package client

import (
	"context"
	"slices"

	"github.com/sentinel/sentinel/internal/account"
)

// addPassiveListener attaches passive to every current and future connection of its account, until
// passive.ctx is done.
func (s *Server) addPassiveListener(passive *listener) {
	owner := s.resolveOwner(passive.owner)
	forEachConnection := func(change func(*listenerSet, *listener)) {
		for _, key := range slices.Compact([]connectionKey{{sharedAccount, anyEra}, {owner, anyEra}, {owner, legacyEra}, {owner, modernEra}}) {
			if conn := s.connections[key]; conn != nil {
				change(&conn.listeners, passive)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.passiveListeners[owner] == nil {
		s.passiveListeners[owner] = map[*listener]bool{}
	}
	s.passiveListeners[owner][passive] = true
	forEachConnection((*listenerSet).add)
	context.AfterFunc(passive.ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.passiveListeners[owner], passive)
		if len(s.passiveListeners[owner]) == 0 {
			delete(s.passiveListeners, owner)
		}
		forEachConnection((*listenerSet).remove)
	})
}

// attachPassiveListeners adds the passive listeners of conn.owner to conn.listeners, or those of
// every account if conn is shared. The caller must hold s.mu.
func (s *Server) attachPassiveListeners(conn *connection) {
	served := s.passiveListeners
	if conn.owner != sharedAccount {
		served = map[account.ID]map[*listener]bool{conn.owner: served[conn.owner]}
	}
	for _, passiveListeners := range served {
		for passive := range passiveListeners {
			conn.listeners.add(passive)
		}
	}
}
