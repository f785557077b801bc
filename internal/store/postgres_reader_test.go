package store

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestConnectionToFrozenServerLeavesPoolAtOnce(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	pool := must(pgxpool.NewWithConfig(t.Context(), must(ParsePostgres(strictdecode.Secret(server.URL))).config))
	defer pool.Close()
	connection := must(pool.Acquire(t.Context()))
	connection.Release()
	mustSucceed(server.Freeze())
	defer func() { mustSucceed(server.Thaw()) }()

	testenv.WaitUntil(t, "a query has used the connection", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := scanColumn[int](newPostgresReaderFactory(pool)(ctx).queryRow(`SELECT 1`))
		return err != nil && pool.Stat().IdleConns() == 0
	})
	assertEqual(t, pool.Stat().TotalConns(), 0)
}
