package registry

import (
	"context"
	"slices"
	"sync"
	"time"
)

// StagedServers is a list of servers that clients do not see yet. The caller must call either Commit or
// Discard before it stages another list.
type StagedServers struct {
	registry *Registry
	states   []*serverState
	added    []*serverState
}

// StageServers starts to list each of servers that r does not have.
func (r *Registry) StageServers(servers []*Server) *StagedServers {
	staged, current := &StagedServers{registry: r}, r.getStates()
	for _, server := range servers {
		if index := slices.IndexFunc(current, func(s *serverState) bool { return s.Server == server }); index >= 0 {
			staged.states = append(staged.states, current[index])
			continue
		}
		first := make(chan struct{})
		s := &serverState{Server: server, startedAt: time.Now(), refreshRequested: make(chan struct{}, 1), firstAttemptDone: first, nextAttemptDone: first}
		r.startRefreshLoop(s)
		staged.states, staged.added = append(staged.states, s), append(staged.added, s)
	}
	return staged
}

// WaitForListings waits up to slowServerTimeout for the first listing attempt of each added server. It
// fails if an added server has a tool with the same name as another server's.
func (staged *StagedServers) WaitForListings(ctx context.Context) error {
	for _, s := range staged.added {
		waitForClose(ctx, s.firstAttemptDone, s.startedAt.Add(slowServerTimeout))
	}
	r := staged.registry
	// A conflict that the current servers already have must not block unrelated changes.
	if len(staged.added) == 0 || r.Current().CheckNameConflicts() != nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return Assemble(captureStates(staged.states), r.Lenient, r.Current()).CheckNameConflicts()
}

// Commit publishes the staged servers, and stops listing the servers that they omit.
func (staged *StagedServers) Commit() {
	r := staged.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range *r.states.Swap(&staged.states) {
		if !slices.Contains(staged.states, s) {
			s.stop()
		}
	}
	r.publishSnapshot()
}

// Discard stops listing the added servers.
func (staged *StagedServers) Discard() {
	for _, s := range staged.added {
		s.stop()
	}
}

// callCounter counts the calls that are routed to one server.
type callCounter struct {
	mu    sync.Mutex
	count int
	idle  chan struct{} // nil until the server is retired
}

// BeginCall reports whether s still accepts calls. If it does, the caller must call [Server.EndCall].
// Otherwise, the current snapshot does not contain s.
func (s *Server) BeginCall() bool {
	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	if s.calls.idle != nil {
		return false
	}
	s.calls.count++
	return true
}

// RetainCall makes a call in flight need one more [Server.EndCall].
func (s *Server) RetainCall() {
	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	s.calls.count++
}

// EndCall ends a call that [Server.BeginCall] accepted.
func (s *Server) EndCall() {
	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	s.calls.count--
	if s.calls.count == 0 && s.calls.idle != nil {
		close(s.calls.idle)
	}
}

// Retire makes s reject new calls, and returns a channel that is closed when its calls have ended. It
// must be called at most once, after a commit has removed s.
func (s *Server) Retire() <-chan struct{} {
	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	s.calls.idle = make(chan struct{})
	if s.calls.count == 0 {
		close(s.calls.idle)
	}
	return s.calls.idle
}
