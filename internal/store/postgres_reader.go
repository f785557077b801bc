package store

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// postgresReader runs one caller's queries on a connection pool. All readers of a store share one
// [outage] tracker.
type postgresReader struct {
	ctx    context.Context
	pool   *pgxpool.Pool
	outage *outage
}

func newPostgresReaderFactory(pool *pgxpool.Pool) readerFactory {
	sharedOutage := new(outage)
	return func(ctx context.Context) statements { return postgresReader{ctx, pool, sharedOutage} }
}

func (r postgresReader) queryRow(query string, args ...any) scanner {
	return queryFirstRow(r, query, args)
}

func (r postgresReader) forEachRow(visit func(scanner) error, query string, args ...any) error {
	ctx, cancel := context.WithTimeout(r.ctx, queryTimeout)
	defer cancel()
	for {
		started, visited := time.Now(), false
		err := r.tryQuery(ctx, func(row scanner) error {
			visited = true
			return visit(row)
		}, query, args)
		if err != nil && r.ctx.Err() != nil { // cancellation neither starts nor ends an outage
			return r.ctx.Err()
		}
		if !r.outage.waitForRetry(started, err) || visited {
			return err
		}
		if ctx.Err() != nil {
			return cmp.Or(r.ctx.Err(), err)
		}
	}
}

// tryQuery makes one attempt at query. ctx is r.ctx with the query timeout.
func (r postgresReader) tryQuery(ctx context.Context, visit func(scanner) error, query string, args []any) error {
	conn, err := r.pool.Acquire(ctx)
	if err != nil {
		return classifyError(err, true)
	}
	defer conn.Release()
	rows, _ := conn.Query(ctx, translateQuery(query), encodeArguments(args)...) // rows.Err returns the same error
	err = visitRows(rows, visit)
	isBroken := conn.Conn().IsClosed()
	if isBroken {
		// The pool would count the connection until pgx has closed it, which takes 15 s if the host is
		// unresponsive, and so could not connect to a promoted standby.
		conn.Hijack()
	}
	if isBroken && r.ctx.Err() == nil { // pgx also closes the connection of a cancelled query
		r.pool.Reset() // the other connections are most likely broken too
	}
	return classifyError(err, isBroken)
}
