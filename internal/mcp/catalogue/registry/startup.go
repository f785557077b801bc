package registry

import (
	"context"
	"slices"
	"time"
)

// WaitForInitialSync returns the latest snapshot after the first listing attempt of every
// server has ended, or initialSyncTimeout after its start.
func (r *Registry) WaitForInitialSync(ctx context.Context) *Snapshot {
	return r.waitForFirstAttempts(ctx, initialSyncTimeout)
}

// WaitForStartup is [Registry.WaitForInitialSync] with the deadline slowServerTimeout after start.
func (r *Registry) WaitForStartup(ctx context.Context) *Snapshot {
	return r.waitForFirstAttempts(ctx, slowServerTimeout)
}

func (r *Registry) waitForFirstAttempts(ctx context.Context, timeout time.Duration) *Snapshot {
	for _, s := range r.getStates() {
		waitForClose(ctx, s.firstAttemptDone, s.startedAt.Add(timeout))
	}
	return r.Current()
}

// waitForStartingServers delays a list request until no server is starting, or until
// initialSyncTimeout after its start. Once any server is listed, the request waits at most
// slowServerTimeout longer, so that a client's timeout does not discard that server's list.
func (r *Registry) waitForStartingServers(ctx context.Context) {
	isListed := func(server ServerSnapshot) bool { return server.Listing != nil }
	isStarting := func(server ServerSnapshot) bool { return server.Listing == nil && server.Err == nil }
	var deadline time.Time
	for _, s := range r.getStates() {
		if end := s.startedAt.Add(initialSyncTimeout); end.After(deadline) {
			deadline = end
		}
	}
	for snapshot := r.Current(); slices.ContainsFunc(snapshot.Servers, isStarting); snapshot = r.Current() {
		if ctx.Err() != nil || !time.Now().Before(deadline) {
			return
		}
		if slices.ContainsFunc(snapshot.Servers, isListed) && time.Until(deadline) > slowServerTimeout {
			deadline = time.Now().Add(slowServerTimeout)
		}
		waitForClose(ctx, snapshot.Replaced(), deadline)
	}
}

// waitForClose blocks until done is closed, ctx ends or deadline passes.
func waitForClose(ctx context.Context, done <-chan struct{}, deadline time.Time) {
	select {
	case <-done: // the common case, which needs no timer
		return
	default:
	}
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(time.Until(deadline)):
	}
}
