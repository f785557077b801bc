package audit

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/rawjson"
)

const (
	fingerprintBytes = 8
	// maxArgumentBytes limits an event's redacted arguments, so that its other fields fit at their maximum
	// sizes.
	maxArgumentBytes = 1450
	maxArgumentName  = 64
)

// Summary is the redacted form of a value. Equal values have equal fingerprints, and a fingerprint
// cannot be tested against guesses without the key.
type Summary struct {
	kind        jsontext.Kind
	length      int
	fingerprint [fingerprintBytes]byte
}

// Redactor summarises values under one key.
type Redactor struct {
	Key           *keys.MAC
	reservedBytes int
}

// Reserve returns a redactor that leaves byteCount bytes of maxArgumentBytes to [Decided.ArgumentValues].
func (r Redactor) Reserve(byteCount int) Redactor { return Redactor{r.Key, byteCount} }

// RedactValue returns the summary of value. The length is that of its JSON text, without a string's quotes.
func (r Redactor) RedactValue(value rawjson.Value) Summary {
	text := value.Bytes()
	sum := r.Key.Sum(text)
	summary := Summary{value.Kind(), len(text), [fingerprintBytes]byte(sum[:])}
	if summary.kind == '"' {
		summary.length -= 2
	}
	return summary
}

// RedactName returns a placeholder for name, which no catalogue declares and is therefore
// caller-controlled.
func (r Redactor) RedactName(name string) string {
	sum := r.Key.Sum([]byte(name))
	return fmt.Sprintf("[string:%d:%x]", utf8.RuneCountInString(name), sum[:fingerprintBytes])
}

// Arguments is a JSON object of summaries.
type Arguments []byte

// RedactArguments summarises each argument, and redacts the names that are not in declared. Past
// maxArgumentBytes, a final entry counts the remaining arguments and summarises the entire object.
func (r Redactor) RedactArguments(arguments rawjson.Value, declared []string) Arguments {
	members := arguments.Members()
	out := append(make([]byte, 0, 2+96*min(len(members), 16)), '{')
	for i, member := range members {
		if i > 0 {
			out = append(out, ',')
		}
		if len(out) > maxArgumentBytes-r.reservedBytes {
			out = appendQuoted(out, fmt.Sprintf("[%d more]", len(members)-i))
			out = r.RedactValue(arguments).appendTo(append(out, ':'))
			break
		}
		// Redacting names that start like a placeholder keeps the object's keys distinct.
		name := member.Name
		if name == "" || name[0] == '[' || len(name) > maxArgumentName || !slices.Contains(declared, name) {
			name = r.RedactName(name)
		}
		out = r.RedactValue(member.Value).appendTo(append(appendQuoted(out, name), ':'))
	}
	return append(out, '}')
}

var typeNames = map[jsontext.Kind]string{
	'n': "null", 't': "boolean", 'f': "boolean", '0': "number", '"': "string", '[': "array", '{': "object",
}

func (s Summary) appendTo(out []byte) []byte {
	out = append(append(out, `{"type":"`...), typeNames[s.kind]...)
	out = strconv.AppendInt(append(out, `","length":`...), int64(s.length), 10)
	out = hex.AppendEncode(append(out, `,"fingerprint":"`...), s.fingerprint[:])
	return append(out, `"}`...)
}
