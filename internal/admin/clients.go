package admin

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/store"
)

// StdioHeartbeatInterval is how often a stdio process updates its session. After
// three intervals without an update, its client counts as disconnected.
const StdioHeartbeatInterval = 20 * time.Second

const (
	stdioOwnerPrefix   = "stdio "
	maxClientNameBytes = 100
)

// FormatStdioOwner returns the owner string of this process's stdio session. The string matches no
// HTTP caller, so the session cannot be used over HTTP.
func FormatStdioOwner() string {
	host, _ := os.Hostname() // only displayed
	return fmt.Sprintf("%sprocess %d on %s", stdioOwnerPrefix, os.Getpid(), host)
}

// ConnectedClient is an MCP client whose calls belong to a run.
type ConnectedClient struct {
	Name       string    `json:"name"` // as the client reported it
	Connection string    `json:"connection"`
	LastSeenAt time.Time `json:"last_seen_at"`
}

// ListConnectedClients returns the clients that would continue in an untainted run, with their context
// intact, if target were reset. The result is empty for a task run, because a reset invalidates its
// token. Sessionless HTTP clients are not listed.
func (s Service) ListConnectedClients(ctx context.Context, target run.Run) ([]ConnectedClient, error) {
	if target.Kind == run.KindTask || target.Status != run.Running {
		return nil, nil
	}
	sessions, err := s.Store.ListSessions(ctx, target.Account())
	if err != nil {
		return nil, err
	}
	var clients []ConnectedClient
	for _, session := range sessions {
		if !isConnectedToRun(session, target) {
			continue
		}
		name, _ := session.Info.Get("name").Text()
		client := ConnectedClient{audit.Truncate(cmp.Or(name, "unnamed client"), maxClientNameBytes), "HTTP session", session.UsedAt}
		if strings.HasPrefix(session.Owner, stdioOwnerPrefix) {
			client.Connection = session.Owner
		}
		clients = append(clients, client)
	}
	return clients, nil
}

func isConnectedToRun(session store.ActiveSession, target run.Run) bool {
	switch {
	case target.Kind == run.KindSession:
		return session.ID == target.Key
	case strings.HasPrefix(session.Owner, stdioOwnerPrefix):
		return time.Since(session.UsedAt) < 3*StdioHeartbeatInterval
	}
	return session.Owner == "tenant "+target.Tenant
}
