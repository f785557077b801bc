package metering_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

func TestParallelStreamsWithoutEstimateStayWithinLimit(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, start func(http.HandlerFunc) [2]replica) {
		const streamCount, limit, responseTokens = 50, 1000, 400
		var forwardedCount, deniedCount atomic.Int64
		var responseGate sync.RWMutex
		replicas := start(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Trailer", "X-Cost")
			w.(http.Flusher).Flush()
			forwardedCount.Add(1)
			responseGate.RLock()
			defer responseGate.RUnlock()
			fmt.Fprintf(w, "data: {\"choices\":[],\"usage\":{\"total_tokens\":%d}}\n\ndata: [DONE]\n\n", responseTokens)
			w.Header().Set("X-Cost", fmt.Sprint(responseTokens))
		})
		for endpointID, expectedCount := range map[string]int64{"bucket": 2, "window": 2, "quota": 1} {
			forwardedCount.Store(0)
			deniedCount.Store(0)
			responseGate.Lock()
			var group sync.WaitGroup
			for i := range streamCount {
				group.Go(func() {
					if replicas[i%2].proxy.Do(http.MethodPost, "/"+endpointID, "", "{}").Status == http.StatusTooManyRequests {
						deniedCount.Add(1)
					}
				})
			}
			testenv.WaitUntil(t, "every stream is decided", func() bool { return forwardedCount.Load()+deniedCount.Load() == streamCount })
			responseGate.Unlock()
			group.Wait()
			assert.Equal(t, "streams admitted by "+endpointID, forwardedCount.Load(), expectedCount)
			assert.Equal(t, "remaining tokens of "+endpointID, replicas[0].getRemaining(endpointID, "global"), fmt.Sprint(limit-expectedCount*responseTokens))

			// A remainder below max_cost is still usable.
			for replicas[0].proxy.Do(http.MethodPost, "/"+endpointID, "", "{}").Status == http.StatusOK {
				continue
			}
			assert.Equal(t, "total requests admitted by "+endpointID, forwardedCount.Load(), 3)
		}
	})
}

func TestForwardAuthChargesMaxCostToMeteredPolicy(t *testing.T) {
	t.Parallel()
	server := startReplica(t, "memory://", startUpstream(t, nil))
	for _, expected := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests} {
		assert.Equal(t, "status", server.api.Do(http.MethodGet, "/v1/auth/requests,bucket", "", "").Status, expected)
	}
	assert.Equal(t, "remaining requests", server.getRemaining("requests", "global"), "498")
}
