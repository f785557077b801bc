//go:build drill

package drill_test

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
)

const (
	meteredCapacity = 100 // tokens per tenant, never refilled
	estimate        = 30
)

// reservation is the only charge of its tenant, so the tenant's bucket shows how often it was settled.
type reservation struct {
	tenant        string
	cost          int
	confirmations int // count of responses with "settled": true
}

// reserveAndSettle sends three concurrent settlements of one reservation, and repeats each until it has a response.
func (l *load) reserveAndSettle() bool {
	r := reservation{tenant: rand.Text(), cost: estimate - 10}
	if r.tenant[0]%2 == 0 {
		r.cost = estimate + 10
	}
	response, _ := l.sendPost("/v1/reserve", serviceToken, fmt.Sprintf(`{"endpoint_id":"metered","tenant":%q,"cost":%d}`, r.tenant, estimate))
	if response.Text("reservation") == "" {
		return false
	}
	body := fmt.Sprintf(`{"reservation":%q,"cost":%d}`, response.Text("reservation"), r.cost)
	var confirmations atomic.Int64
	runConcurrently(3, func() {
		if isTrue(l.postUntilAccepted("/v1/settle", body), "settled") {
			confirmations.Add(1)
		}
	})
	r.confirmations = int(confirmations.Load())
	l.withLock(func() { l.reservations = append(l.reservations, r) })
	return true
}

// postUntilAccepted repeats a request to the check API until its status is 200, or for a minute.
func (l *load) postUntilAccepted(path, body string) harness.Response {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		response, ok := l.sendPost(path, serviceToken, body)
		if ok || l.testContext.Err() != nil || time.Now().After(deadline) {
			return response
		}
	}
}

func isTrue(response harness.Response, key string) bool {
	return response.JSON().Get(key).Kind() == 't'
}

func (d *drill) checkSettlements(lossy bool) {
	var lost, miscounted, reconfirmed int
	for _, r := range d.load.reservations {
		response := d.load.postUntilAccepted("/v1/peek", fmt.Sprintf(`{"endpoint_id":"metered","tenant":%q}`, r.tenant))
		remaining, err := strconv.Atoi(response.JSON().Get("remaining").String())
		d.requireNoError(err)
		switch meteredCapacity - remaining {
		case r.cost:
		case 0, estimate:
			lost++
		default:
			miscounted++
		}
		reconfirmed += max(0, r.confirmations-1)
	}
	count := len(d.load.reservations)
	d.reportInvariant(count > 0 && miscounted == 0, "No settlement counts twice: %d reservations, each settled three times; %d miscounted", count, miscounted)
	d.reportRedisInvariant(lossy, lost+reconfirmed == 0, "Every settlement counts and is confirmed at most once: %d lost, %d confirmed again", lost, reconfirmed)
}
