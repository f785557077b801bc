package limiter

import "time"

// access is how a plan or tenant entry treats requests.
type access uint8

const (
	limitedAccess   access = iota // the entry's rule decides
	unlimitedAccess               // every request is allowed, and none is counted
	blockedAccess                 // every request is denied
)

func (e *Endpoint) findAccess(client *Caller) access {
	if !e.hasAccessEntries {
		return limitedAccess
	}
	_, q := e.selectBucket(client)
	return q.access
}

// listLimitedEndpoints appends to buffer the endpoints whose rules apply to client. If an endpoint
// blocks client, it returns only that endpoint, as blocking.
func listLimitedEndpoints(buffer, endpoints []*Endpoint, client *Caller) (limited []*Endpoint, blocking *Endpoint) {
	for _, e := range endpoints {
		switch e.findAccess(client) {
		case blockedAccess:
			return nil, e
		case limitedAccess:
			buffer = append(buffer, e)
		}
	}
	return buffer, nil
}

// recordBlocked counts and logs that e blocks client.
func (l *Limiter) recordBlocked(e *Endpoint, client *Caller) {
	l.metrics.decisions.WithLabelValues(e.ID, string(ReasonBlocked)).Inc()
	if e.Shadow {
		e.shadowDenials.Inc()
	}
	now := time.Since(l.startTime)
	l.logDenial(e, e.selectLogKey(client, nil), ReasonBlocked, now, now)
}
