package httplimit

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// directivePattern matches one item of a comma-separated header, whose quoted
// strings may contain commas.
var directivePattern = lazyregexp.New(`(?:"[^"]*"|[^,])+`)

// IssuesCookie reports whether [Verdict.SetHeaders] adds an identity cookie.
func (v *Verdict) IssuesCookie() bool { return v.setCookie != "" }

// DisableSharedCaching rewrites header so that no shared cache stores the response, and keeps the
// directives for browsers. A cache that replayed the identity cookie would put all its clients in one
// bucket.
func DisableSharedCaching(header http.Header) {
	directives := filterDirectives(header["Cache-Control"], func(name string) bool {
		return name != "public" && name != "s-maxage" && name != "private" // private="field" allows storing the rest
	})
	if !slices.Contains(directives, "no-store") {
		directives = slices.Insert(directives, 0, "private")
	}
	header.Set("Cache-Control", strings.Join(directives, ", "))

	// A CDN gives the following headers precedence over Cache-Control. Surrogate-Control's "content"
	// enables ESI.
	esi := filterDirectives(header["Surrogate-Control"], func(name string) bool { return name == "content" })
	for name := range header {
		switch lower := strings.ToLower(name); {
		case strings.HasSuffix(lower, "-cache-control"), // RFC 9213, as in CDN-Cache-Control
			lower == "surrogate-control", lower == "edge-control", lower == "x-accel-expires":
			delete(header, name)
		}
	}
	if len(esi) > 0 {
		header.Set("Surrogate-Control", strings.Join(append(esi, "no-store"), ", "))
	}
}

// filterDirectives returns the directives in values whose lower-case name satisfies keep.
func filterDirectives(values []string, keep func(name string) bool) (kept []string) {
	for _, value := range values {
		for _, directive := range directivePattern.FindAllString(value, -1) {
			directive = strings.TrimSpace(directive)
			if name, _, _ := strings.Cut(directive, "="); name != "" && keep(strings.ToLower(strings.TrimSpace(name))) {
				kept = append(kept, directive)
			}
		}
	}
	return kept
}
