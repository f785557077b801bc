// Package llmusage reads the token count from an OpenAI or Anthropic response while it streams. It
// uses constant memory, and one pass over the bytes.
package llmusage

import (
	"math"
	"mime"
	"strconv"
	"strings"
)

// MaxCount is the largest valid token count.
const MaxCount = 1_000_000_000_000_000

// ParseCount parses a decimal number from 0 to [MaxCount], and rounds it up to an integer.
func ParseCount(text string) (count int64, ok bool) {
	number, err := strconv.ParseFloat(text, 64)
	// ParseFloat also accepts NaN, infinities, underscores and hexadecimal numbers.
	if err != nil || number < 0 || number > MaxCount || strings.Trim(text, "0123456789.eE+-") != "" {
		return 0, false
	}
	return int64(math.Ceil(number)), true
}

// usage contains the counts of a usage object. A count that is absent is zero.
type usage struct {
	total, prompt, completion               int64
	input, output, cacheCreation, cacheRead int64
	hasCount, hasInvalidCount               bool
}

// findCount returns the field for the JSON key name, or nil if name is not a token count.
func (u *usage) findCount(name []byte) *int64 {
	switch string(name) {
	case "total_tokens":
		return &u.total
	case "prompt_tokens":
		return &u.prompt
	case "completion_tokens":
		return &u.completion
	case "input_tokens":
		return &u.input
	case "output_tokens":
		return &u.output
	case "cache_creation_input_tokens":
		return &u.cacheCreation
	case "cache_read_input_tokens":
		return &u.cacheRead
	}
	return nil
}

// mergeCounts keeps the higher of each count, since the counts in a stream are cumulative.
func (u *usage) mergeCounts(other *usage) {
	*u = usage{
		total: max(u.total, other.total), prompt: max(u.prompt, other.prompt), completion: max(u.completion, other.completion),
		input: max(u.input, other.input), output: max(u.output, other.output),
		cacheCreation: max(u.cacheCreation, other.cacheCreation), cacheRead: max(u.cacheRead, other.cacheRead),
		hasCount: u.hasCount || other.hasCount, hasInvalidCount: u.hasInvalidCount || other.hasInvalidCount,
	}
}

func (u *usage) sumTokens() int64 {
	sum := u.input + u.output
	if u.total == 0 { // Anthropic reports no total, and its input_tokens excludes cached tokens
		sum += u.cacheCreation + u.cacheRead
	}
	return min(max(u.total, u.prompt+u.completion, sum), MaxCount)
}

// Parser extracts the usage from the bytes of one response body.
type Parser struct {
	isEventStream bool
	line          lineState
	object        objectScanner

	usage usage
	// coversOutput is set once a usage object has counted the output so far, and isFinal once no more
	// output can follow it.
	coversOutput, isFinal bool
	isDone                bool
}

// NewParser returns a parser for a body of contentType. Only JSON and server-sent events have usage;
// any other body may be text that the model wrote, so NewParser returns nil.
func NewParser(contentType string) *Parser {
	switch mediaType, _, _ := mime.ParseMediaType(contentType); {
	case mediaType == "text/event-stream":
		return &Parser{isEventStream: true}
	case mediaType == "application/json" || strings.HasSuffix(mediaType, "+json"):
		return &Parser{}
	}
	return nil
}

// Parse consumes the next bytes of the body, and reports whether the response is logically complete: its
// JSON object has ended, or its stream has sent the terminal event.
func (p *Parser) Parse(data []byte) (isDone bool) {
	switch {
	case p.isDone:
	case p.isEventStream:
		p.parseEventStream(data)
	case p.object.scanBytes(data):
		p.usage = p.object.topLevelUsage
		p.coversOutput, p.isDone = p.usage.hasCount, true
	}
	return p.isDone
}

// Tokens returns the number of tokens reported so far. If isComplete is false, that is only a lower
// bound. reachedEOF says whether the body ended without an error.
func (p *Parser) Tokens(reachedEOF bool) (count int64, isComplete bool) {
	return p.usage.sumTokens(), p.coversOutput && !p.usage.hasInvalidCount && (p.isFinal || p.isDone || reachedEOF)
}
