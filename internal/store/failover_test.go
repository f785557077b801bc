package store

import (
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/testenv"
)

func TestFailoverSkipsEventIDs(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	b := testDatabase{t, server.URL}
	s := b.mustOpenStore()
	appendTestEvents(s, 2)
	b.exec(`CREATE TABLE replicated_state AS SELECT * FROM state`)
	appendTestEvents(s, 3)
	cursor := must(s.ListEvents(t.Context(), EventQuery{Limit: MaxPageSize})).NextSince

	// The promoted standby lacks the last three events.
	b.exec(`DELETE FROM events WHERE id > 2; DELETE FROM state; INSERT INTO state SELECT * FROM replicated_state`)
	mustSucceed(server.RestartAsStandby())
	b.exec(`SELECT pg_promote()`)
	mustSucceed(s.RecordApproverHeartbeat(t.Context())) // a write without events
	appendTestEvents(s, 2)
	appendTestEvents(s, 2)

	events := must(s.ListEvents(t.Context(), EventQuery{Since: cursor, Limit: MaxPageSize})).Events
	assertEqual(t, len(events), 4)
	assertEqual(t, [2]int64{events[0].ID, events[3].ID}, [2]int64{failoverIDGap + 3, failoverIDGap + 6})
	assertEqual(t, CountEvents(must(s.VerifyAuditLog(t.Context(), nil, nil))), 6)
	mustSucceed(s.PruneAuditLog(t.Context(), time.Now().Add(time.Hour)))
	assertEqual(t, must(s.VerifyAuditLog(t.Context(), nil, nil)).Checkpoint.EventID, events[3].ID)
}
