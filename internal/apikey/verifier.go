// Package apikey verifies API keys against an in-memory copy of the store's key hashes.
package apikey

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/store"
)

const (
	// pollInterval bounds the delay of a revocation.
	pollInterval = 250 * time.Millisecond
	// minPollInterval bounds the rate of queries that unknown keys can cause.
	minPollInterval = 20 * time.Millisecond
	// maxStaleness is how long keys are accepted after the last successful poll.
	maxStaleness = 30 * time.Second
	// maxPollWait bounds the time for which a request with an unknown key waits for a poll.
	maxPollWait = 2 * time.Second
	maxKeyBytes = 64
)

// Source provides the changes of the stored keys. [store.Store] implements it.
type Source interface {
	ReadAPIKeyChanges(ctx context.Context, afterVersion int64) (store.Changes[store.APIKey], error)
}

// Verifier implements [authn.APIKeyVerifier]. It is safe for concurrent use.
type Verifier struct {
	source        Source
	log           *slog.Logger
	failureLog    rate.Sometimes
	pollRequested chan struct{}
	version       int64 // of the last poll; only pollChanges uses it

	mutex      sync.RWMutex
	activeKeys map[[sha256.Size]byte]activeKey
	polledAt   time.Time // the start of the last successful poll
	nextPoll   *poll     // has not started
}

type activeKey struct {
	claims    authn.Claims
	expiresAt time.Time // zero if the key does not expire
}

// poll is one read of the store's changes.
type poll struct {
	done chan struct{}
	err  error // set before done is closed
}

// NewVerifier reads all keys from source, and returns a verifier that accepts them while
// [Verifier.Run] runs.
func NewVerifier(ctx context.Context, source Source, log *slog.Logger) (*Verifier, error) {
	v := &Verifier{
		source: source, log: log, failureLog: rate.Sometimes{Interval: 10 * time.Second},
		pollRequested: make(chan struct{}, 1), activeKeys: map[[sha256.Size]byte]activeKey{}, nextPoll: &poll{done: make(chan struct{})},
	}
	return v, v.pollChanges(ctx)
}

// Hash returns the stored form of key. A key is random, so it needs no salt or key stretching.
func Hash(key string) [sha256.Size]byte {
	return sha256.Sum256(append(make([]byte, 0, maxKeyBytes), key...))
}

// Identify returns the tenant and plan of key. A known key causes no query. For an unknown key,
// Identify waits for the next poll, which all waiting requests share, so that a new key works at once.
func (v *Verifier) Identify(key string) (authn.Claims, error) {
	if !strings.HasPrefix(key, authn.APIKeyPrefix) || len(key) > maxKeyBytes {
		return authn.Claims{}, authn.ErrUnknownAPIKey
	}
	hash := Hash(key)
	active, isFound, nextPoll := v.findKey(hash)
	if !isFound {
		if !v.waitForPoll(nextPoll) {
			return authn.Claims{}, authn.ErrAPIKeysUnavailable
		}
		active, isFound, _ = v.findKey(hash)
	}
	if !isFound || !active.expiresAt.IsZero() && !time.Now().Before(active.expiresAt) {
		return authn.Claims{}, authn.ErrUnknownAPIKey
	}
	return active.claims, nil
}

// findKey looks up hash. It finds no key if the last successful poll is older than maxStaleness.
func (v *Verifier) findKey(hash [sha256.Size]byte) (active activeKey, isFound bool, nextPoll *poll) {
	v.mutex.RLock()
	defer v.mutex.RUnlock()
	active, isFound = v.activeKeys[hash]
	return active, isFound && time.Since(v.polledAt) <= maxStaleness, v.nextPoll
}

// waitForPoll requests next, and reports whether it succeeds within maxPollWait.
func (v *Verifier) waitForPoll(next *poll) bool {
	select {
	case v.pollRequested <- struct{}{}:
	default:
	}
	select {
	case <-next.done:
		return next.err == nil
	case <-time.After(maxPollWait):
		return false
	}
}

// Run polls the store until ctx ends.
func (v *Verifier) Run(ctx context.Context) {
	for {
		if err := v.pollChanges(ctx); err != nil && ctx.Err() == nil {
			v.failureLog.Do(func() {
				v.log.Error("cannot read API keys from the store; requests with a key get 503 once the copy is older than max_staleness",
					"max_staleness", maxStaleness, "error", err)
			})
		}
		time.Sleep(minPollInterval)
		select {
		case <-ctx.Done():
			return
		case <-v.pollRequested:
		case <-time.After(pollInterval - minPollInterval):
		}
	}
}

func (v *Verifier) pollChanges(ctx context.Context) error {
	v.mutex.Lock()
	current := v.nextPoll
	v.nextPoll = &poll{done: make(chan struct{})}
	v.mutex.Unlock()
	defer close(current.done)

	startedAt := time.Now()
	changes, err := v.source.ReadAPIKeyChanges(ctx, v.version)
	if err != nil {
		current.err = err
		return err
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if changes.IsComplete {
		clear(v.activeKeys)
	}
	for _, key := range changes.Rows {
		if key.RevokedAt.IsZero() {
			v.activeKeys[key.Hash] = activeKey{authn.Claims{Tenant: key.Tenant, Plan: key.Plan}, key.ExpiresAt}
		} else {
			delete(v.activeKeys, key.Hash)
		}
	}
	v.version, v.polledAt = changes.Version, startedAt
	return nil
}
