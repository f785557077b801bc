// Package audit defines the audit log: its events, the redaction of arguments and results, and the
// hash chain that detects tampering.
package audit

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"
)

// MaxEventBytes limits the JSON size of an event in the API.
const MaxEventBytes = 4096

// zeroTraceID is the trace id of an event that belongs to no run.
const zeroTraceID = "00000000000000000000000000000000"

// Event is one entry of the audit log.
type Event struct {
	ID      int64 // consecutive over all tenants
	Tenant  string
	User    string // empty unless the event belongs to a user's run or grant
	RunID   string
	Seq     int64 // consecutive within the run
	Parent  int64 // the id of the decision that caused this event, or 0
	At      time.Time
	Payload []byte // see [Encode]
}

// AppendJSON appends the event to out as a JSON object with the keys event_id and span.
func (e Event) AppendJSON(out []byte) []byte {
	out = strconv.AppendInt(append(out, `{"event_id":`...), e.ID, 10)
	return append(e.AppendSpan(append(out, `,"span":`...)), '}')
}

// MarshalJSON implements [json.Marshaler].
func (e Event) MarshalJSON() ([]byte, error) { return e.AppendJSON(nil), nil }

// AppendSpan appends the event's span. The span id is the event id in hex.
func (e Event) AppendSpan(out []byte) []byte {
	out = append(append(out, `{"trace_id":"`...), e.TraceID()...)
	out = appendSpanID(append(out, `","span_id":`...), e.ID)
	out = appendSpanID(append(out, `,"parent_span_id":`...), e.Parent)
	out = strconv.AppendInt(append(out, `,"seq":`...), e.Seq, 10)
	out = e.At.UTC().AppendFormat(append(out, `,"timestamp":"`...), time.RFC3339Nano)
	out = appendQuoted(append(out, `","tenant":`...), e.Tenant)
	if e.User != "" {
		out = appendQuoted(append(out, `,"user":`...), e.User)
	}
	return append(append(append(out, `,"payload":`...), e.Payload...), '}')
}

// TraceID returns the run's id, or zeros for an event that belongs to no run.
func (e Event) TraceID() string {
	if e.RunID == "" {
		return zeroTraceID
	}
	return e.RunID
}

func appendSpanID(out []byte, eventID int64) []byte {
	if eventID == 0 {
		return append(out, "null"...)
	}
	var id [8]byte
	binary.BigEndian.PutUint64(id[:], uint64(eventID))
	return append(hex.AppendEncode(append(out, '"'), id[:]), '"')
}
