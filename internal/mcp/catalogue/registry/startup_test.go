package registry

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestListWaitsForStartingServers(t *testing.T) {
	const never = 3600
	for _, test := range []struct {
		name string
		// All times are seconds after start.
		listedAt                    []time.Duration
		requestedAt, expectedReturn time.Duration
	}{
		{"all servers fast", []time.Duration{1, 2}, 0, 2},
		{"slow server within the timeout of the request", []time.Duration{1, 13}, 7, 13},
		{"unresponsive server", []time.Duration{1, never}, 7, 14},
		{"timeout starts at the first listing", []time.Duration{15, 21}, 7, 21},
		{"later listing does not extend the timeout", []time.Duration{1, 13, never}, 7, 14},
		{"no server listed", []time.Duration{never, never}, 0, 25},
		{"request near the initial sync deadline", []time.Duration{1, never}, 22, 25},
		{"request after the initial sync deadline", []time.Duration{1, never}, 30, 30},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &Registry{Options: Options{Logger: slog.New(slog.DiscardHandler)}}
				startedAt := time.Now()
				var states []*serverState
				for range test.listedAt {
					states = append(states, &serverState{startedAt: startedAt, Server: &Server{}})
				}
				r.states.Store(&states)
				r.publishSnapshot()
				for i, seconds := range test.listedAt {
					timer := time.AfterFunc(seconds*time.Second, func() {
						r.mu.Lock()
						defer r.mu.Unlock()
						states[i].listing = &Listing{}
						r.publishSnapshot()
					})
					t.Cleanup(func() { timer.Stop() })
				}
				time.Sleep(test.requestedAt * time.Second)
				r.waitForStartingServers(t.Context())
				if elapsed, expected := time.Since(startedAt), test.expectedReturn*time.Second; elapsed != expected {
					t.Errorf("waitForStartingServers returned %v after start, expected %v", elapsed, expected)
				}
			})
		})
	}
}
