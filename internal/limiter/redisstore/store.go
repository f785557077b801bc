// Package redisstore keeps buckets in Redis 6.2 or later, shared by every process: in
// one server, a failover group or a cluster.
//
// Requests that wait for the same primary are sent in one pipeline, with one script
// call for each shard. A pipeline is delayed only while the primary is saturated, so batches grow only
// under load.
package redisstore

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/sentinel/sentinel/internal/config/redisurl"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// Errors for a request that received no decision. Any other error is a connection failure or
// an error reply from Redis.
var (
	ErrTimeout     = errors.New("no reply from Redis within the timeout")
	ErrNoScript    = errors.New("the Redis server returned NOSCRIPT after the rate limit script was reloaded")
	ErrCircuitOpen = errors.New("the circuit breaker is open")
)

// Options configure a [Store].
type Options struct {
	URL string
	// Timeout bounds a request, including its time in the queue.
	Timeout time.Duration
	// Namespaces lists the key namespaces that requests use. [Store.Ready] writes a key in each.
	Namespaces []*bucket.Namespace
	Log        *slog.Logger
	// OnBreaker is called when the result of [Store.Breaker] changes.
	OnBreaker func(BreakerState)
}

// Store is a bucket store in Redis. It is safe for concurrent use.
type Store struct {
	deployment *redisurl.Deployment
	script     script
	timeout    time.Duration
	log        *slog.Logger
	onBreaker  func(BreakerState)
	start      time.Time

	client      redis.UniversalClient
	connections connectionSet
	// primaryAddress is the last address that the sentinels of a failover group reported.
	primaryAddress atomic.Pointer[string]
	// useHashTags is set for a cluster, and for a sharded server behind one address.
	useHashTags, shardingChecked atomic.Bool

	// nodes maps each shard to the node of its primary. Outside a cluster, all shards share one node.
	nodes         [shardCount]atomic.Pointer[node]
	topologyStale atomic.Bool
	stopRefresh   context.CancelFunc

	denials denialCache
	// clockOffset is how far the clock of Redis is ahead of the local clock, in microseconds.
	clockOffset atomic.Int64

	probeKeys    []bucket.Key
	readiness    singleflight.Group
	notReady     atomic.Bool
	infoWarning  sync.Once
	breakerMu    sync.Mutex
	breakerState BreakerState // the last argument of onBreaker
}

// New connects to Redis. It succeeds if Redis is down, and fails if Redis may evict
// keys, rejects the credentials or does not have the topology of options.URL.
func New(ctx context.Context, options Options) (*Store, error) {
	d, err := redisurl.Parse(options.URL)
	if err != nil {
		return nil, err
	}
	refreshCtx, stopRefresh := context.WithCancel(context.Background())
	s := &Store{
		deployment:  d,
		script:      newScript(getScriptSource()),
		timeout:     options.Timeout,
		log:         options.Log,
		onBreaker:   options.OnBreaker,
		start:       time.Now(),
		stopRefresh: stopRefresh,
		probeKeys:   newProbeKeys(options.Namespaces),
	}
	s.useHashTags.Store(d.Topology == redisurl.Cluster)
	s.client = s.newClient()
	initialNode := s.newNode(d.FormatName())
	for shard := range s.nodes {
		s.nodes[shard].Store(initialNode)
	}
	if err := s.checkOnStartup(ctx); err != nil {
		_ = s.Close()
		return nil, err
	}
	if client, ok := s.client.(*redis.ClusterClient); ok {
		s.assignNodes(ctx)
		go s.runRefreshLoop(refreshCtx, client)
	}
	return s, nil
}

// Close closes the connections. Later requests fail.
func (s *Store) Close() error {
	s.stopRefresh()
	if err := s.client.Close(); !errors.Is(err, redis.ErrClosed) {
		return err
	}
	return nil
}

func (s *Store) getElapsed() time.Duration { return time.Since(s.start) }

// withTimeout returns a context that ends s.timeout after startedAt.
func (s *Store) withTimeout(ctx context.Context, startedAt time.Duration) (context.Context, context.CancelFunc) {
	return context.WithDeadlineCause(ctx, s.start.Add(startedAt+s.timeout), ErrTimeout)
}
