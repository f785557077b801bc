package store

import "context"

// ReadOnWriteConnection makes a SQLite store run each read on its write connection, if that is idle. A second
// connection would parse the schema again, which is a large part of a short-lived process's run time. Reads
// then delay commits, and a function that visits rows must not write. Call it before the store's first use.
func (s *Store) ReadOnWriteConnection() {
	if s.sequencer != nil { // PostgreSQL
		return
	}
	newPoolReader := s.newReader
	s.newReader = func(ctx context.Context) statements {
		return writeConnectionReader{s.writer, contextReader{ctx, s.writer.conn}, newPoolReader(ctx)}
	}
}

// writeConnectionReader reads from writeConnection between transactions, and from pool during one.
type writeConnectionReader struct {
	writer                *writer
	writeConnection, pool statements
}

func (r writeConnectionReader) withSource(read func(statements) error) error {
	if !r.writer.connMu.TryLock() {
		return read(r.pool)
	}
	defer r.writer.connMu.Unlock()
	return read(r.writeConnection)
}

func (r writeConnectionReader) queryRow(query string, args ...any) scanner {
	return scanFunc(func(destinations ...any) error {
		return r.withSource(func(source statements) error { return source.queryRow(query, args...).Scan(destinations...) })
	})
}

func (r writeConnectionReader) forEachRow(visit func(scanner) error, query string, args ...any) error {
	return r.withSource(func(source statements) error { return source.forEachRow(visit, query, args...) })
}
