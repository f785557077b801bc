package store

import (
	"context"

	"github.com/sentinel/sentinel/internal/engine/run"
)

// ListWorkspaces returns the distinct workspaces of the active conversation runs.
func (s *Store) ListWorkspaces(ctx context.Context) ([]string, error) {
	return queryAll(s.newReader(ctx), scanColumn[string],
		`SELECT DISTINCT workspace FROM runs WHERE end_number = `+activeEndNumber+` AND kind = ? AND workspace <> ''`, run.KindConversation)
}
