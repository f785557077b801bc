package client

import (
	"errors"
	"time"
)

// Status is the state of a server as reported to operators.
type Status struct {
	// Up reports whether the latest request and the latest probe succeeded. It is false before the first
	// request.
	Up bool `json:"up"`
	// CheckedAt is the time of the latest probe, failure or recovery.
	CheckedAt time.Time `json:"checked_at,omitzero"`
	// Era is "legacy" or "modern", and Version is the negotiated revision. Both are empty before the
	// handshake.
	Era     string `json:"era,omitempty"`
	Version string `json:"protocol_version,omitempty"`
	// LastError is the server's latest failure. It is kept after the server recovers.
	LastError string `json:"last_error,omitempty"`
	// SignInRequired reports that the server cannot be listed until the tenant default signs in to it.
	SignInRequired bool `json:"sign_in_required,omitzero"`
	// Restarts counts the reconnections after a process or session was lost.
	Restarts int `json:"restarts"`
}

// Status returns the current state without contacting the server.
func (s *Server) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := Status{Up: s.isUp.Load() && !s.hasProbeFailed, CheckedAt: s.checkedAt.UTC(), LastError: s.lastError, Restarts: s.restartCount}
	status.SignInRequired = s.remote != nil && s.remote.awaitsSignIn.Load()
	if handshake := s.handshake.Load(); handshake != nil {
		status.Era, status.Version = "legacy", handshake.version
		if handshake.isModern() {
			status.Era = "modern"
		}
	}
	return status
}

// ObserveStatus is [Server.Status] for a reader of the server's health. It makes the probes of the next
// listingProbeDuration send tools/list.
func (s *Server) ObserveStatus() Status {
	s.mu.Lock()
	s.observedAt = time.Now()
	s.mu.Unlock()
	return s.Status()
}

func (s *Server) reportUp() {
	if !s.isUp.Load() && s.isUp.CompareAndSwap(false, true) {
		s.mu.Lock()
		s.checkedAt = time.Now()
		s.mu.Unlock()
		s.log.Info("tool server is up", "at", s.config)
	}
}

func (s *Server) reportDown(err error) {
	if errors.Is(err, errStopped) {
		return
	}
	s.mu.Lock()
	isChange := s.isUp.Swap(false) || s.lastError != err.Error()
	s.lastError, s.checkedAt = err.Error(), time.Now()
	s.mu.Unlock()
	if isChange {
		s.log.Warn("tool server is down", "at", s.config, "error", err)
	}
}
