package policy

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// entryTable looks up entries by name. An exact match takes precedence, then the longest pattern, then the
// earliest of equally long patterns.
type entryTable struct {
	entries  []*Entry
	exact    map[string]*Entry
	patterns []*Entry
}

func newEntryTable(entries []*Entry) entryTable {
	t := entryTable{entries: entries, exact: map[string]*Entry{}}
	for _, entry := range entries {
		if strings.Contains(entry.Name, "*") {
			t.patterns = append(t.patterns, entry)
		} else {
			t.exact[entry.Name] = entry
		}
	}
	slices.SortStableFunc(t.patterns, func(a, b *Entry) int { return len(b.Name) - len(a.Name) })
	return t
}

func (t entryTable) findEntry(name string) *Entry {
	if entry := t.exact[name]; entry != nil {
		return entry
	}
	for _, entry := range t.patterns {
		if entry.Matches(name) {
			return entry
		}
	}
	return nil
}

// Matches reports whether name matches the entry's name or pattern. If the pattern is a URI with a
// path, a * in its host matches only within the host.
func (e *Entry) Matches(name string) bool {
	if origin, path := splitOrigin(e.Name); origin != "" && path != "" {
		nameOrigin, namePath := splitOrigin(name)
		return MatchGlob(origin, nameOrigin) && MatchGlob(path, namePath)
	}
	return MatchGlob(e.Name, name)
}

// MatchGlob reports whether name matches pattern, in which * matches any text.
func MatchGlob(pattern, name string) bool {
	literal, pattern, hasWildcard := strings.Cut(pattern, "*")
	name, matches := strings.CutPrefix(name, literal)
	if !hasWildcard {
		return matches && name == ""
	}
	for matches {
		literal, pattern, hasWildcard = strings.Cut(pattern, "*")
		if !hasWildcard {
			return strings.HasSuffix(name, literal)
		}
		_, name, matches = strings.Cut(name, literal)
	}
	return false
}

// splitOrigin splits uri after scheme://host. origin is empty if uri has no authority.
func splitOrigin(uri string) (origin, rest string) {
	scheme, authority, found := strings.Cut(uri, "://")
	if !found || strings.ContainsAny(scheme, ":/?#") {
		return "", uri
	}
	end := strings.IndexAny(authority, "/?#")
	if end < 0 {
		return uri, ""
	}
	end += len(scheme) + len("://")
	return uri[:end], uri[end:]
}

var (
	errInvalidURI = errors.New("the URI is malformed or not in canonical form")

	dotSegment   = lazyregexp.New(`(^|[/:]) *\.\.? *($|[/?#;])`)
	encodedTwice = lazyregexp.New(`(?i)%(2e|2f|5c|25)`)
)

// decodeURI returns the canonical form of uri, which entries are matched against. It returns errInvalidURI if
// a server could resolve uri to a different resource.
func decodeURI(uri string) (string, error) {
	decoded, err := url.PathUnescape(uri)
	if err != nil || strings.TrimSpace(decoded) != decoded || strings.ContainsFunc(decoded, unicode.IsControl) ||
		strings.Contains(decoded, `\`) || dotSegment.MatchString(decoded) || encodedTwice.MatchString(decoded) {
		return "", errInvalidURI
	}
	origin, rest := splitOrigin(decoded)
	// Reject an escaped slash that changes where the host ends, and userinfo that could imitate a host.
	rawOrigin, rawRest := splitOrigin(uri)
	if sent, _ := url.PathUnescape(rawOrigin); sent != origin || strings.Contains(origin, "@") && isHTTPOrigin(origin) {
		return "", errInvalidURI
	}
	rawPath, _, _ := strings.Cut(rawRest, "?")
	if path, _ := url.PathUnescape(rawPath); strings.Contains(path, "//") {
		return "", errInvalidURI
	}
	return strings.ToLower(origin) + rest, nil
}

func isHTTPOrigin(origin string) bool {
	scheme, _, _ := strings.Cut(origin, ":")
	return strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https")
}
