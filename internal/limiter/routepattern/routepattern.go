// Package routepattern parses the reverse proxy's route patterns, which use the syntax of
// [http.ServeMux], and detects conflicts between them.
package routepattern

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// Pattern is a parsed route pattern.
type Pattern struct {
	Text         string
	Folded       string // Text with its host and literal segments passed through [FoldCase]
	IsSubtree    bool   // the pattern also matches every descendant path
	LiteralCount int    // the number of path segments that are not wildcards
	Wildcards    []Wildcard
}

// Wildcard is a named segment of a pattern: {name}, or {name...} if IsRemainder.
type Wildcard struct {
	Name         string
	SegmentIndex int
	IsRemainder  bool
}

// ReadValue returns the text of w in path, which matches the pattern of w. It does not unescape the text.
func (w Wildcard) ReadValue(path string) string {
	for range w.SegmentIndex + 1 {
		_, path, _ = strings.Cut(path, "/")
	}
	if !w.IsRemainder {
		path, _, _ = strings.Cut(path, "/")
	}
	return path
}

// Parse parses pattern, and returns an error if it cannot match any request. [Muxes.Register] checks
// the remaining syntax.
func Parse(pattern string) (Pattern, error) {
	prefix, path, hasPath := strings.Cut(pattern, "/")
	if !hasPath {
		return Pattern{}, errors.New(`must be a pattern such as "POST /items/{id}" or "/api/"`)
	}
	space := strings.LastIndexAny(prefix, " \t") + 1
	method, host := prefix[:space], prefix[space:]
	switch {
	case method != strings.ToUpper(method):
		return Pattern{}, errors.New("must have its method in upper case")
	case strings.ContainsAny(host, ":*") || host != "" && host != "localhost" && !strings.Contains(host, "."):
		return Pattern{}, errors.New("would match nothing; write a method, a space and a path that starts with /, with no scheme or port")
	case strings.ContainsAny(path, "?#") || strings.Contains(path, "//") || path != strings.TrimSpace(path):
		return Pattern{}, errors.New("would match nothing; write only a path, with no query, doubled slash or trailing space")
	}
	parsed := Pattern{Text: pattern, IsSubtree: strings.HasSuffix(pattern, "/") || strings.HasSuffix(pattern, "...}")}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		switch {
		case strings.HasPrefix(segment, ":"):
			return Pattern{}, fmt.Errorf("would match nothing; write {%s} for %s", segment[1:], segment)
		case strings.Contains(segment, "*"):
			return Pattern{}, errors.New("would match nothing; write {name} for one segment, or end the pattern with / for all below it")
		case Unescape(segment) == "." || Unescape(segment) == "..":
			return Pattern{}, errors.New("would match nothing; remove its dot segment")
		case Unescape(segment) == "/":
			return Pattern{}, errors.New("would match nothing; write {name} for a segment that is an escaped slash")
		case segment != "" && !strings.HasPrefix(segment, "{"):
			segments[i] = url.PathEscape(FoldCase(Unescape(segment)))
			parsed.LiteralCount++
		case segment != "" && segment != "{$}":
			name, isRemainder := strings.CutSuffix(strings.Trim(segment, "{}"), "...")
			parsed.Wildcards = append(parsed.Wildcards, Wildcard{name, i, isRemainder})
		}
	}
	parsed.Folded = method + FoldCase(host) + "/" + strings.Join(segments, "/")
	return parsed, nil
}

// Muxes is a set of patterns, registered both as written and case-folded.
type Muxes struct{ Exact, Folded *http.ServeMux }

// NewMuxes returns an empty set.
func NewMuxes() Muxes { return Muxes{http.NewServeMux(), http.NewServeMux()} }

// Register adds handler under pattern. It returns an error if pattern is malformed or conflicts with an
// earlier pattern, with or without case folding.
func (m Muxes) Register(pattern Pattern, handler http.Handler) error {
	if err := registerHandler(m.Exact, pattern.Text, handler); err != nil {
		return err
	}
	if err := registerHandler(m.Folded, pattern.Folded, handler); err != nil {
		return fmt.Errorf("with case-insensitive matching, %w", err)
	}
	return nil
}

var sourceLocation = lazyregexp.New(` \(registered at [^\n]*?:\d+\)`)

// registerHandler calls mux.Handle, and converts its panic into an error.
func registerHandler(mux *http.ServeMux, pattern string, handler http.Handler) (err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = errors.New(strings.Join(strings.Fields(sourceLocation.ReplaceAllString(fmt.Sprint(recovered), "")), " "))
		}
	}()
	mux.Handle(pattern, handler)
	return nil
}

// Unescape percent-decodes text. It returns text unchanged if an escape is malformed.
func Unescape(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return text
}

// FoldCase converts text to upper and then lower case, so that ſ and ı fold as they do in Java.
func FoldCase(text string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, text)
}
