package store

import (
	"errors"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
)

func TestChainCoversUser(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		commitCall(s, must(s.EnsureRun(t.Context(), account.ID{Tenant: "acme", User: "alice"}, run.KindDefault, "")), run.User)
		must(s.VerifyAuditLog(t.Context(), nil, nil))
		for _, user := range []string{"bob", ""} {
			b.execAfterFlush(`UPDATE events SET user_name = ? WHERE id = 1`, user)
			_, err := s.VerifyAuditLog(t.Context(), nil, nil)
			if verifyErr, ok := errors.AsType[*audit.VerifyError](err); !ok || verifyErr.EventID != 1 {
				t.Errorf("user_name = %q: got %v, expected event 1 to fail verification", user, err)
			}
		}
	})
}
