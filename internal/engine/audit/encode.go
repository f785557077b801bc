package audit

import (
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Encode returns the payload as a JSON object that starts with its event_type.
func Encode(payload Payload) []byte {
	out := append(make([]byte, 0, 512), `{"event_type":"`...)
	out = append(append(out, payload.eventType()...), `",`...)
	// Every call writes these two payloads, so they are encoded without reflection.
	switch payload := payload.(type) {
	case *Decided:
		return payload.appendFields(out)
	case *Executed:
		return payload.appendFields(out)
	}
	fields, err := json.Marshal(payload)
	if err != nil {
		panic("audit: encoding a payload: " + err.Error()) // every field of a payload has a JSON form
	}
	return append(out, fields[1:]...)
}

func (d *Decided) appendFields(out []byte) []byte {
	out = d.Tool.appendTo(append(out, `"tool_name":`...))
	out = append(append(out, `,"arguments":`...), d.Arguments...)
	if len(d.Arguments) == 0 {
		out = append(out, "{}"...)
	}
	out = appendQuoted(append(out, `,"decision":`...), d.Decision)
	out = d.RuleID.appendTo(append(out, `,"matched_rule_id":`...))
	out = d.Reason.appendTo(append(out, `,"reason":`...))
	if d.ApprovalID != "" {
		out = appendQuoted(append(out, `,"approval_id":`...), d.ApprovalID)
	} else if d.AwaitedApprovalID != "" {
		out = appendQuoted(append(out, `,"awaited_approval_id":`...), d.AwaitedApprovalID)
	}
	if d.OpensApproval {
		out = append(out, `,"opens_approval":true`...)
	}
	if d.IsObserved {
		out = append(out, `,"observed_decision":"ASK"`...)
	}
	if d.ArgumentValues != nil {
		out = append(append(out, `,"argument_values":`...), d.ArgumentValues...)
	}
	if d.Traceparent != "" {
		out = appendQuoted(append(out, `,"traceparent":`...), d.Traceparent)
	}
	if len(d.GrantIDs) > 0 {
		out = appendList(append(out, `,"grant_ids":`...), TruncateIDs(d.GrantIDs))
	}
	out = strconv.AppendInt(append(out, `,"policy_version":`...), d.PolicyVersion, 10)
	out = appendList(append(out, `,"effective_provenance":`...), d.Labels)
	return append(strconv.AppendBool(append(out, `,"is_tainted":`...), d.Tainted), '}')
}

func (e *Executed) appendFields(out []byte) []byte {
	out = e.Tool.appendTo(append(out, `"tool_name":`...))
	out = appendQuoted(append(out, `,"outcome":`...), string(e.Outcome))
	out = appendList(append(out, `,"result_label":`...), e.Labels)
	out = e.Declassified.appendTo(append(out, `,"declassified_by":`...))
	out = append(out, `,"result":`...)
	if e.Result == nil {
		out = append(out, "null"...)
	} else {
		out = e.Result.appendTo(out)
	}
	out = strconv.AppendInt(append(out, `,"result_bytes":`...), int64(e.Bytes), 10)
	return append(strconv.AppendFloat(append(out, `,"duration_ms":`...), e.Millis, 'f', -1, 64), '}')
}

func appendList(out []byte, texts []string) []byte {
	out = append(out, '[')
	for i, text := range texts {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendQuoted(out, text)
	}
	return append(out, ']')
}

// Text is a string that is encoded truncated to about maxTextBytes, and as null if empty.
type Text string

const maxTextBytes = 320

func (t Text) appendTo(out []byte) []byte {
	if t == "" {
		return append(out, "null"...)
	}
	text := Truncate(string(t), maxTextBytes)
	// Escaping expands one byte to up to six.
	encoded := appendQuoted(out, text)
	for len(encoded)-len(out) > maxTextBytes+16 {
		text = Truncate(text, len(text)/2)
		encoded = appendQuoted(encoded[:len(out)], text)
	}
	return encoded
}

// MarshalJSONTo implements [json.MarshalerTo].
func (t Text) MarshalJSONTo(encoder *jsontext.Encoder) error {
	return encoder.WriteValue(t.appendTo(encoder.AvailableBuffer()))
}

// Truncate truncates text to at most limit bytes, and appends an ellipsis if it was longer.
func Truncate(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

func appendQuoted(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // the only error is invalid UTF-8, which is replaced
	return out
}
