package limiter

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/redisstore"
)

// Store keeps buckets. Packages memstore and redisstore implement it. Its methods are
// safe for concurrent use, and do not retain their arguments, except that a reservation must not be
// modified after a call.
type Store interface {
	// Take applies all of charges, whose keys must differ, or none.
	Take(ctx context.Context, charges []bucket.Charge) (bucket.Result, error)
	// Evaluate applies charges, whose buckets must differ, in mode. It writes the resulting usage of each
	// bucket to usages.
	Evaluate(ctx context.Context, mode bucket.Mode, charges []bucket.Charge, usages []bucket.Usage) (allowed bool, err error)
	// Locate returns the Hold.Location of the bucket of charge.
	Locate(charge *bucket.Charge) string
	// Reserve is Evaluate in ModeTake, and records reservation, which has a hold for each of charges, if
	// they are applied.
	Reserve(ctx context.Context, reservation *bucket.Reservation, charges []bucket.Charge, usages []bucket.Usage) (allowed bool, err error)
	// Settle corrects each hold of reservation to its Cost, and deletes the record. Without a record, it
	// changes nothing and returns false.
	Settle(ctx context.Context, reservation *bucket.Reservation) (settled bool, err error)
	// Renew restarts the lifetime of reservation and of its leases. It returns false if there is no record,
	// or if a lease has expired.
	Renew(ctx context.Context, reservation *bucket.Reservation) (renewed bool, err error)
	// Peek returns the result that charge would get if it were denied, and charges nothing.
	Peek(ctx context.Context, charge bucket.Charge) (bucket.Result, error)
	// Reset clears the usage of the bucket of charge.
	Reset(ctx context.Context, charge bucket.Charge) error
	// Ready returns nil if Take can succeed, and otherwise the cause.
	Ready(ctx context.Context) error
	Close() error
}

// Store returns the store of l, for callers that keep buckets in namespaces of their own.
func (l *Limiter) Store() Store { return l.store }

// chargesPool avoids an allocation for each request: a slice that is passed to an
// interface method escapes to the heap.
var chargesPool = sync.Pool{New: func() any { return new([]bucket.Charge) }}

// DescribeFailure returns a fixed phrase for the cause of an error from [Limiter.Ready],
// which is safe to show to an anonymous client, or "" if the cause is unknown.
func DescribeFailure(err error) string { return redisstore.DescribeCause(err) }

// listNamespaces returns every namespace in which l may write a key.
func (l *Limiter) listNamespaces() []*bucket.Namespace {
	var namespaces []*bucket.Namespace
	for _, e := range l.policies.Load().endpoints {
		if e.Identity == ratelimits.Anonymous {
			namespaces = append(namespaces, e.addresses, e.cookies)
		} else {
			namespaces = slices.AppendSeq(namespaces, maps.Values(e.tenantNamespaces))
		}
	}
	return append(namespaces, globalLimitNamespaces[:]...)
}
