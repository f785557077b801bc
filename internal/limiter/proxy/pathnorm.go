package proxy

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/limiter/routepattern"
)

// maxPathVariants limits the work for one request. Ordinary paths have few variants.
const maxPathVariants = 32

var unsafeInPath = lazyregexp.New(`[^\w\-.~!$&'()*+,;=:@\[\]/%]+`)

// getForwardedPath returns u's path as received, with the bytes that are invalid in a URL escaped. Given
// such a byte, [url.URL.EscapedPath] re-encodes the decoded path, which turns %2F into a slash.
func getForwardedPath(u *url.URL) string {
	if u.RawPath == "" {
		return cmp.Or(u.EscapedPath(), "/")
	}
	return unsafeInPath.ReplaceAllStringFunc(u.RawPath, url.PathEscape)
}

// pathVariant is an escaped path as some upstream might normalize it.
type pathVariant struct {
	path             string
	hasParentSegment bool // normalization resolved a .. segment
}

var (
	authorityPattern = lazyregexp.New(`^//+[^/]*`)
	paramsPattern    = lazyregexp.New(`;[^/]*`)
	slashesPattern   = lazyregexp.New(`//+`)
	paddingPattern   = lazyregexp.New(`\s*/\s*|\s+$`)
)

// normalizers are the transformations that servers and frameworks apply to a path before routing, in
// order. An upstream may apply any subset.
var normalizers = []func(pathVariant) pathVariant{
	newReplaceNormalizer(authorityPattern, "/"), // a URL parser reads //x/y as host x
	newReplaceNormalizer(paramsPattern, ""),
	func(r pathVariant) pathVariant { return pathVariant{routepattern.Unescape(r.path), r.hasParentSegment} },
	func(r pathVariant) pathVariant {
		return pathVariant{strings.ReplaceAll(r.path, `\`, "/"), r.hasParentSegment}
	},
	func(r pathVariant) pathVariant { // a decoded path that is parsed again, or passed to C code
		if end := strings.IndexAny(r.path, "?#\x00"); end >= 0 {
			r.path = r.path[:end]
		}
		return r
	},
	newReplaceNormalizer(paramsPattern, ""),
	func(r pathVariant) pathVariant {
		return pathVariant{paddingPattern.ReplaceAllStringFunc(r.path, strings.TrimSpace), r.hasParentSegment}
	},
	newReplaceNormalizer(slashesPattern, "/"),
	removeDotSegments,
	newReplaceNormalizer(slashesPattern, "/"),
}

func newReplaceNormalizer(pattern *lazyregexp.Regexp, replacement string) func(pathVariant) pathVariant {
	return func(r pathVariant) pathVariant {
		return pathVariant{pattern.ReplaceAllLiteralString(r.path, replacement), r.hasParentSegment}
	}
}

// isNormalized reports whether no normalizer changes the escaped path.
func isNormalized(path string) bool {
	return !strings.ContainsAny(path, "%;") && !strings.Contains(path, "//") && !strings.Contains(path, "/.")
}

// listPathVariants returns every variant of the escaped path, the literal one first, or false if there are
// more than maxPathVariants.
func listPathVariants(path string) ([]pathVariant, bool) {
	variants := []pathVariant{{path: path}}
	if isNormalized(path) {
		return variants, true
	}
	for _, normalize := range normalizers {
		for _, variant := range variants { // the variants found before this normalizer
			if next := normalize(variant); !slices.Contains(variants, next) {
				variants = append(variants, next)
			}
		}
		if len(variants) > maxPathVariants {
			return nil, false
		}
	}
	return variants, true
}

// removeDotSegments applies RFC 3986's remove_dot_segments to r.path. Unlike path.Clean, it keeps
// empty segments.
func removeDotSegments(r pathVariant) pathVariant {
	var kept []string
	segments := strings.Split(r.path[1:], "/")
	for i, segment := range segments {
		switch routepattern.Unescape(segment) {
		case "..":
			kept, r.hasParentSegment = kept[:max(0, len(kept)-1)], true
		case ".":
		default:
			kept = append(kept, segment)
			continue
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	r.path = "/" + strings.Join(kept, "/")
	return r
}

// buildMuxURL returns a URL that a ServeMux matches segment by segment without cleaning it. Empty and dot
// segments are replaced by a segment that only a wildcard matches.
func buildMuxURL(path string, fold bool) *url.URL {
	if isNormalized(path) {
		if fold {
			path = routepattern.FoldCase(path)
		}
		return &url.URL{Path: path}
	}
	segments := strings.Split(path[1:], "/")
	for i, segment := range segments {
		segment = routepattern.Unescape(segment)
		if segment == "." || segment == ".." || segment == "/" || segment == "" && i < len(segments)-1 {
			segment = "\x00"
		} else if fold {
			segment = routepattern.FoldCase(segment)
		}
		segments[i] = url.PathEscape(segment)
	}
	escaped := "/" + strings.Join(segments, "/")
	return &url.URL{Path: routepattern.Unescape(escaped), RawPath: escaped}
}
