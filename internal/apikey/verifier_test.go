package apikey

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/store"
)

// fakeSource is a list of changes whose indexes are their versions.
type fakeSource struct {
	mutex     sync.Mutex
	rows      []store.APIKey
	err       error
	readCount int
}

func (s *fakeSource) ReadAPIKeyChanges(_ context.Context, afterVersion int64) (store.Changes[store.APIKey], error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.readCount++
	return store.Changes[store.APIKey]{Version: int64(len(s.rows)), Rows: s.rows[afterVersion:]}, s.err
}

func (s *fakeSource) update(change func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change()
}

// runWithVerifier runs test on a simulated clock, with a verifier that has one key, which expires in an hour.
func runWithVerifier(t *testing.T, test func(t *testing.T, v *Verifier, source *fakeSource, key string)) {
	synctest.Test(t, func(t *testing.T) {
		key := authn.GenerateAPIKey()
		source := &fakeSource{rows: []store.APIKey{{Hash: Hash(key), Tenant: "acme", ExpiresAt: time.Now().Add(time.Hour)}}}
		v, err := NewVerifier(t.Context(), source, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		assertIdentifyError(t, v, key, nil) // before the first poll of Run
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { v.Run(ctx) })
		defer running.Wait()
		defer cancel()
		synctest.Wait()
		test(t, v, source, key)
	})
}

func assertIdentifyError(t *testing.T, v *Verifier, key string, expected error) {
	t.Helper()
	if _, err := v.Identify(key); !errors.Is(err, expected) {
		t.Errorf("Identify error = %v, expected %v", err, expected)
	}
}

func TestRevocationWithinOneSecond(t *testing.T) {
	runWithVerifier(t, func(t *testing.T, v *Verifier, source *fakeSource, key string) {
		source.update(func() { source.rows = append(source.rows, store.APIKey{Hash: Hash(key), RevokedAt: time.Now()}) })
		time.Sleep(time.Second / 2)
		assertIdentifyError(t, v, key, authn.ErrUnknownAPIKey)
	})
}

func TestExpiry(t *testing.T) {
	runWithVerifier(t, func(t *testing.T, v *Verifier, _ *fakeSource, key string) {
		time.Sleep(time.Hour - time.Second)
		assertIdentifyError(t, v, key, nil)
		time.Sleep(time.Second)
		assertIdentifyError(t, v, key, authn.ErrUnknownAPIKey)
	})
}

func TestStoreFailure(t *testing.T) {
	runWithVerifier(t, func(t *testing.T, v *Verifier, source *fakeSource, key string) {
		source.update(func() { source.err = errors.New("connection refused") })
		time.Sleep(maxStaleness - time.Second)
		assertIdentifyError(t, v, key, nil)
		assertIdentifyError(t, v, authn.GenerateAPIKey(), authn.ErrAPIKeysUnavailable)
		time.Sleep(2 * time.Second)
		assertIdentifyError(t, v, key, authn.ErrAPIKeysUnavailable)
		source.update(func() { source.err = nil })
		assertIdentifyError(t, v, key, nil)
	})
}

func TestQueriesAreBounded(t *testing.T) {
	runWithVerifier(t, func(t *testing.T, v *Verifier, source *fakeSource, key string) {
		source.update(func() { source.readCount = 0 })
		var requests sync.WaitGroup
		for range 1000 {
			assertIdentifyError(t, v, key, nil)
			requests.Go(func() { assertIdentifyError(t, v, authn.GenerateAPIKey(), authn.ErrUnknownAPIKey) })
		}
		requests.Wait()
		source.update(func() {
			if source.readCount != 1 {
				t.Errorf("1000 known and 1000 unknown keys caused %d reads, expected 1", source.readCount)
			}
		})
	})
}
