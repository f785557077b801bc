package limiter

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// MaxReservationBytes is the maximum length of a reservation's text.
const MaxReservationBytes = 64 << 10

const (
	tokenVersion = 1
	nonceSize    = 16
	// tokenBufferSize is the size of the stack buffers, which fit a token with one hold.
	tokenBufferSize = 256
	// maxHolds exceeds the buckets of any list: a check has at most one for each window length.
	maxHolds = 16 * ratelimits.MaxEndpoints
)

// token is the content of a reservation's text, which has all that any replica needs to settle it.
//
// The text is not signed. A store keeps the reservation's record under a digest of the text, which starts
// with a random nonce, so a text that was altered or invented has no record.
type token struct {
	checks []reservedCheck
	groups [groupCount]reservedGroup

	// These arrays back the slices of a token with one check and one hold, which then needs one allocation.
	firstCheck  [1]reservedCheck
	firstHold   [1]bucket.Hold
	firstOwners [1]checkSet
}

func newEmptyToken() *token {
	t := new(token)
	t.checks = t.firstCheck[:0]
	t.groups[enforcedGroup].Holds, t.groups[enforcedGroup].owners = t.firstHold[:0], t.firstOwners[:0]
	return t
}

type reservedCheck struct {
	endpointID string
	estimate   int64
	isMetered  bool // Settlement.Cost applies
}

type reservedGroup struct {
	bucket.Reservation
	owners []checkSet // for each hold, the checks whose costs it sums
}

// newToken returns the token of list, with the bucket locations of store.
func newToken(list *checkList, store Store) *token {
	t := newEmptyToken()
	var largestEstimate int64
	hasMetered := false
	for _, check := range list.checks {
		if !check.Endpoint.IsConcurrency() {
			largestEstimate, hasMetered = max(largestEstimate, check.Caller.Cost), hasMetered || check.Metered
		}
	}
	for _, check := range list.checks {
		isMetered := !check.Endpoint.IsConcurrency() && (check.Metered || !hasMetered && check.Caller.Cost == largestEstimate)
		t.checks = append(t.checks, reservedCheck{check.Endpoint.ID, min(check.Caller.Cost, bucket.Forever), isMetered})
	}
	for i, group := range list.groups {
		t.groups[i].owners = append(t.groups[i].owners, group.owners...)
		for j := range group.charges {
			c := &group.charges[j]
			t.groups[i].Holds = append(t.groups[i].Holds, bucket.Hold{
				Location: store.Locate(c), Rule: c.Rule, Estimate: min(c.Cost, bucket.Forever), ProvisionalCost: computeProvisionalCost(list.checks, group.owners[j], c),
			})
		}
	}
	return t
}

// computeProvisionalCost returns the Hold.ProvisionalCost of c, which is the charge of the checks in owners.
func computeProvisionalCost(checks []Check, owners checkSet, c *bucket.Charge) (cost int64) {
	for i := range checks {
		if owners.contains(i) {
			cost = max(cost, min(checks[i].InFlightCost, c.Rule.Limit())-c.Cost)
		}
	}
	return cost
}

// encodeText returns a new text for t, and sets the ID and lifetime of its groups.
func (t *token) encodeText() (string, error) {
	data := make([]byte, 1+nonceSize, tokenBufferSize)
	data[0] = tokenVersion
	_, _ = rand.Read(data[1:]) // it cannot fail
	data = appendNumbers(data, int64(len(t.checks)))
	for _, check := range t.checks {
		data = appendFlag(appendNumbers(appendText(data, check.endpointID), check.estimate), check.isMetered)
	}
	for _, group := range t.groups {
		data = appendNumbers(data, int64(len(group.Holds)))
		for i, hold := range group.Holds {
			data = appendNumbers(appendText(data, hold.Location), int64(group.owners[i]), hold.Estimate, hold.ProvisionalCost)
			data = appendRule(data, &hold.Rule)
		}
	}
	if size := base64.RawURLEncoding.EncodedLen(len(data)); size > MaxReservationBytes {
		return "", fmt.Errorf("the reservation would have %d bytes, and the maximum is %d; use fewer checks or shorter endpoint ids", size, MaxReservationBytes)
	}
	t.identifyGroups(data)
	return string(base64.RawURLEncoding.AppendEncode(make([]byte, 0, tokenBufferSize), data)), nil
}

// identifyGroups sets the ID and lifetime of each group from data, the encoding of t.
func (t *token) identifyGroups(data []byte) {
	digest, lifetime := sha256.Sum256(data), ReservationLifetime.Microseconds()
	for _, group := range t.groups {
		for _, hold := range group.Holds {
			if hold.Rule.Kind == bucket.KindConcurrency {
				lifetime = max(lifetime, hold.Rule.Window)
			}
		}
	}
	for i, id := range [groupCount][]byte{digest[:sha256.Size/2], digest[sha256.Size/2:]} {
		t.groups[i].ID, t.groups[i].Lifetime = bucket.ReservationID(id), lifetime
	}
}

func appendRule(data []byte, rule *bucket.Rule) []byte {
	data = appendNumbers(data, int64(rule.Kind), rule.Capacity, rule.Tokens, rule.Seconds, rule.Window, rule.Expiry)
	data = appendFlag(data, rule.Shared)
	if rule.Zone == nil {
		return appendText(data, "")
	}
	return appendText(data, rule.Zone.String())
}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return data
}

func appendText(data []byte, text string) []byte {
	return append(appendNumbers(data, int64(len(text))), text...)
}

func appendFlag(data []byte, flag bool) []byte {
	if flag {
		return append(data, 1)
	}
	return append(data, 0)
}

var strictBase64 = sync.OnceValue(base64.RawURLEncoding.Strict)

// parseToken decodes text, which may be forged. Each value in the result is safe to compute with.
func parseToken(text string) (*token, error) {
	if len(text) > MaxReservationBytes {
		return nil, ErrInvalidReservation
	}
	data, err := strictBase64().AppendDecode(make([]byte, 0, tokenBufferSize), []byte(text))
	if err != nil || len(data) <= nonceSize || data[0] != tokenVersion {
		return nil, ErrInvalidReservation
	}
	r := tokenReader{data: data[1+nonceSize:]}
	t := newEmptyToken()
	for range r.readNumber(ratelimits.MaxEndpoints) {
		t.checks = append(t.checks, reservedCheck{r.readText(), r.readNumber(bucket.Forever), r.readNumber(1) == 1})
	}
	for i := range t.groups {
		group := &t.groups[i]
		for count := r.readNumber(maxHolds); count > 0 && !r.isInvalid; count-- {
			location := r.readText()
			group.owners = append(group.owners, checkSet(r.readNumber(1<<ratelimits.MaxEndpoints)))
			group.Holds = append(group.Holds, bucket.Hold{Location: location, Estimate: r.readNumber(bucket.Forever), ProvisionalCost: r.readNumber(bucket.Forever), Rule: r.readRule()})
		}
	}
	if r.isInvalid || len(r.data) > 0 {
		return nil, ErrInvalidReservation
	}
	t.identifyGroups(data)
	return t, nil
}

// tokenReader consumes data. After an invalid value, it sets isInvalid and returns zero values.
type tokenReader struct {
	data      []byte
	isInvalid bool
}

func (r *tokenReader) readNumber(maximum int64) int64 {
	n, size := binary.Uvarint(r.data)
	if r.isInvalid || size <= 0 || n > uint64(maximum) {
		r.isInvalid = true
		return 0
	}
	r.data = r.data[size:]
	return int64(n)
}

func (r *tokenReader) readText() string {
	size := int(r.readNumber(MaxReservationBytes))
	if size > len(r.data) {
		r.isInvalid = true
		return ""
	}
	text := string(r.data[:size])
	r.data = r.data[size:]
	return text
}

func (r *tokenReader) readRule() bucket.Rule {
	rule := bucket.Rule{Kind: bucket.Kind(r.readNumber(int64(bucket.KindQuota)))}
	for _, field := range [...]*int64{&rule.Capacity, &rule.Tokens, &rule.Seconds, &rule.Window, &rule.Expiry} {
		*field = r.readNumber(bucket.Forever)
	}
	rule.Shared = r.readNumber(1) == 1
	if name := r.readText(); name != "" {
		var err error
		rule.Zone, err = bucket.LoadZone(name)
		r.isInvalid = r.isInvalid || err != nil || !slices.Contains([]int64{bucket.Second, bucket.Minute, bucket.Hour, bucket.Day, bucket.Month}, rule.Window)
	}
	return rule
}
