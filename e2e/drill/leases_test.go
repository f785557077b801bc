//go:build drill

package drill_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/testenv"
)

const (
	leaseLimit    = 3
	leaseDuration = 2 * time.Second
)

// lease is an interval in which a lease was certainly held, however slow the requests were: from the response
// that granted it, until the earlier of its settlement request and its earliest possible expiry.
type lease struct{ start, end time.Time }

func formatLeaseRequest(count int) string {
	return fmt.Sprintf(`{"endpoint_id":"leased","tenant":"shared","cost":%d}`, count)
}

// holdLease takes a lease and renews it. It abandons about 1 lease in 50, and settles the others.
func (l *load) holdLease() bool {
	sent := time.Now()
	response, _ := l.sendPost("/v1/reserve", serviceToken, formatLeaseRequest(1))
	if response.Text("reason") == "rate_limited" {
		l.withLock(func() { l.leaseDenials++ })
	}
	if response.Text("reservation") == "" {
		return false
	}
	held := lease{time.Now(), sent.Add(leaseDuration)}
	body := fmt.Sprintf(`{"reservation":%q}`, response.Text("reservation"))
	time.Sleep(30 * time.Millisecond) // the work that the lease covers
	sent = time.Now()
	if renewal, _ := l.sendPost("/v1/renew", serviceToken, body); isTrue(renewal, "renewed") {
		held.end = sent.Add(leaseDuration)
	}
	if rand.IntN(50) > 0 {
		held.end = slices.MinFunc([]time.Time{held.end, time.Now()}, time.Time.Compare)
		l.sendPost("/v1/settle", serviceToken, body)
	}
	l.withLock(func() { l.leases = append(l.leases, held) })
	return true
}

func computePeakConcurrency(leases []lease) (peak int) {
	var active []lease
	for _, next := range slices.SortedFunc(slices.Values(leases), func(a, b lease) int { return a.start.Compare(b.start) }) {
		// Redis rounds an expiry to its clock's resolution.
		active = slices.DeleteFunc(append(active, next), func(held lease) bool { return held.end.Sub(next.start) <= time.Millisecond })
		peak = max(peak, len(active))
	}
	return peak
}

// checkLeases first waits for the abandoned leases to expire.
func (d *drill) checkLeases(lossy bool) {
	testenv.WaitUntil(d.t, "every lease has expired", func() bool {
		return isTrue(d.balancer.Do(http.MethodPost, "/v1/peek", serviceToken, formatLeaseRequest(leaseLimit)), "allowed")
	})
	peak := computePeakConcurrency(d.load.leases)
	d.reportInvariant(len(d.load.leases) > 0 && d.load.leaseDenials > 0, "Abandoned leases expire: %d leases, %d denials", len(d.load.leases), d.load.leaseDenials)
	d.reportRedisInvariant(lossy, peak <= leaseLimit, "Leases never exceed the limit: at most %d of %d were held", peak, leaseLimit)
}
