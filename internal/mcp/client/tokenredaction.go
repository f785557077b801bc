package client

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/oauth"
)

const (
	// maxRedactedTokens is the number of a connection's latest tokens that are redacted.
	maxRedactedTokens = 8
	// minRedactedTokenBytes excludes tokens so short that they would match ordinary text.
	minRedactedTokenBytes = 8
	// maxLiteralBytes is less than a line of wrapped base64.
	maxLiteralBytes  = 32
	base64GroupBytes = 3
)

// tokenRedactor removes the bearer tokens that a connection has sent from the server's messages.
type tokenRedactor struct {
	mu     sync.Mutex                  // serializes add
	tokens atomic.Pointer[[]sentToken] // newest first
}

type sentToken struct {
	oauth.Token
	textPattern    tokenPattern
	base64Patterns []tokenPattern
}

// tokenPattern matches one encoding of a token.
type tokenPattern struct {
	// literals are substrings of which each match contains at least one.
	literals    [][]byte
	getRegexp   func() *regexp.Regexp
	replacement []byte
}

func (r *tokenRedactor) listTokens() []sentToken {
	if tokens := r.tokens.Load(); tokens != nil {
		return *tokens
	}
	return nil
}

func (r *tokenRedactor) hasToken(value string) bool {
	return slices.ContainsFunc(r.listTokens(), func(token sentToken) bool { return token.Value == value })
}

func (r *tokenRedactor) add(token oauth.Token) {
	if len(token.Value) < minRedactedTokenBytes || r.hasToken(token.Value) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hasToken(token.Value) {
		return
	}
	sent := sentToken{Token: token, textPattern: newTextPattern(token.Value)}
	for offset := range base64GroupBytes {
		sent.base64Patterns = append(sent.base64Patterns, newBase64Pattern(token.Value, offset))
	}
	previous := r.listTokens()
	r.tokens.Store(new(append([]sentToken{sent}, previous[:min(len(previous), maxRedactedTokens-1)]...)))
}

func isPunctuation(r rune) bool {
	return (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
}

// findLiteral returns the start of the longest alphanumeric substring of text, which no encoder escapes.
func findLiteral(text string) (literal []byte) {
	for part := range strings.FieldsFuncSeq(text, isPunctuation) {
		if len(part) > len(literal) {
			literal = []byte(part)
		}
	}
	return literal[:min(len(literal), maxLiteralBytes)]
}

// newTextPattern returns a pattern that also matches token with its punctuation percent-encoded, or
// escaped for JSON at any depth.
func newTextPattern(token string) tokenPattern {
	getRegexp := sync.OnceValue(func() *regexp.Regexp {
		var expression strings.Builder
		for _, r := range token {
			if isPunctuation(r) {
				fmt.Fprintf(&expression, `(?:\\*%s|(?i:%%%02x|\\+u%04x))`, regexp.QuoteMeta(string(r)), r, r)
			} else {
				expression.WriteRune(r)
			}
		}
		return regexp.MustCompile(expression.String())
	})
	return tokenPattern{[][]byte{findLiteral(token)}, getRegexp, []byte("[redacted]")}
}

// encodeAtOffset returns the base64 characters that depend only on text, if text starts offset bytes
// into a group.
func encodeAtOffset(text string, offset int) string {
	const bitsPerCharacter = 6
	encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), text...))
	return encoded[(8*offset+bitsPerCharacter-1)/bitsPerCharacter : 8*(offset+len(text))/bitsPerCharacter]
}

// newBase64Pattern returns a pattern for token at offset in base64 data of either alphabet, which may be
// escaped or wrapped into lines. The replacement encodes asterisks, so that the data stays valid.
func newBase64Pattern(token string, offset int) tokenPattern {
	encoded := encodeAtOffset(token, offset)
	getRegexp := sync.OnceValue(func() *regexp.Regexp {
		characters := strings.Split(encoded, "")
		for i, character := range characters {
			if character == "+" || character == "/" {
				characters[i] = `(?:\\*[+/_-]|(?:%|\\+u00)2[bBfF])`
			}
		}
		return regexp.MustCompile(strings.Join(characters, `(?:\\+[rn])*`))
	})
	literal := findLiteral(encoded)
	halves := [][]byte{literal[:len(literal)/2], literal[len(literal)/2:]} // a line break splits at most one half
	return tokenPattern{halves, getRegexp, []byte(encodeAtOffset(strings.Repeat("*", len(token)), offset))}
}

func (p tokenPattern) replaceMatches(data []byte) []byte {
	if !slices.ContainsFunc(p.literals, func(literal []byte) bool { return bytes.Contains(data, literal) }) {
		return data
	}
	return p.getRegexp().ReplaceAllLiteral(data, p.replacement)
}

// redactTokens returns data, a JSON text, without the tokens. It does not modify data.
func (r *tokenRedactor) redactTokens(data []byte) []byte {
	for _, token := range r.listTokens() {
		data = token.textPattern.replaceMatches(data)
		if token.IsExpired() { // each pattern costs a scan of data
			continue
		}
		for _, pattern := range token.base64Patterns {
			data = pattern.replaceMatches(data)
		}
	}
	return data
}

// parseMessage parses a message from the server, after redacting the tokens that the server may have echoed.
func (t *streamableTransport) parseMessage(data []byte) (mcp.Message, *mcp.Error) {
	return mcp.ParseFromServer(t.session.conn.sentTokens.redactTokens(data))
}
