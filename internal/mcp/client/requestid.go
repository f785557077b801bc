package client

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/sentinel/sentinel/internal/rawjson"
)

// parseRequestID returns the integer in a response id or progress token. Like the
// official clients, it treats 7, 7.0 and "7" as the same id.
func parseRequestID(id rawjson.Value) (number int64, ok bool) {
	text, isString := id.Text()
	if !isString {
		text = string(id.Bytes())
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return int64(value), err == nil && value == math.Trunc(value) && math.Abs(value) < 1<<53
}

// randomizeRequestIDs moves the request ids of s to a random range. A sessionless server has one id
// space for all connections and replicas, so ids that all started at 1 would let a response, progress
// notification or cancellation match another account's call. The range stays well below 2^31, since
// some servers store ids in 32 bits.
func (s *session) randomizeRequestIDs() {
	const minimumID = 1_000_000_000
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID = minimumID + rand.Int64N(minimumID/2)
	s.hasRandomIDs.Store(true)
}

// findCall returns the in-flight call with this response id or progress token, or nil. It also
// searches other connections, because a sessionless legacy server may write to any GET stream.
func (s *session) findCall(id rawjson.Value) *call {
	if c := s.findInFlightCall(id); c != nil || !s.hasRandomIDs.Load() {
		return c
	}
	s.server.mu.Lock()
	var siblings []*session
	for _, conn := range s.server.connections {
		if sibling := conn.state.Load().session; sibling != nil && sibling.hasRandomIDs.Load() {
			siblings = append(siblings, sibling)
		}
	}
	s.server.mu.Unlock()
	for _, sibling := range siblings {
		if c := sibling.findInFlightCall(id); c != nil {
			return c
		}
	}
	return nil
}
