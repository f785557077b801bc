// Package playwright reads the open page from the results of @playwright/mcp 0.0.88.
//
// A result is Markdown with these sections, in order, each of which may be absent: Result, Ran
// Playwright code, Open tabs, Page, Modal state, Snapshot and Events. The server adds Page if
// the URL, title or current tab has changed since its previous result, and adds Open tabs with
// it if there are several. A page can write arbitrary lines into Result (console messages) and
// into the sections after Page (dialog messages), so it can add a Page section but cannot remove one.
package playwright

import (
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

const (
	pageHeading = "### Page\n- Page URL: "
	tabsHeading = "### Open tabs\n"
	codeHeading = "### Ran Playwright code\n"
	titlePrefix = "- Page Title: "
	// consoleTitleSuffix ends every title of Sentinel's console, whichever process or port serves it.
	consoleTitleSuffix = "Sentinel"
)

// ReadOrigin returns the origin, such as "https://example.com", of the page that is open after the
// successful result. previousOrigin is the origin before the call. ReadOrigin returns "" if the page
// is unknown or is Sentinel's console. With several tabs the page is unknown, because a tab can close
// itself.
func ReadOrigin(previousOrigin string, result rawjson.Value) string {
	content := result.Get("content").Items()
	if len(content) == 0 {
		return ""
	}
	text, isText := content[0].Get("text").Text()
	if !isText || strings.Contains(text, tabsHeading) {
		return ""
	}
	parts := strings.Split(text, pageHeading)
	preamble, pageSections := parts[0], parts[1:]
	if len(pageSections) == 1 && isServerText(preamble) {
		return parseOrigin(pageSections[0])
	}
	// Any Page section may be forged, but a navigation would have added a section whose origin is not
	// previousOrigin.
	if slices.ContainsFunc(pageSections, func(section string) bool { return parseOrigin(section) != previousOrigin }) {
		return ""
	}
	return previousOrigin
}

// isServerText reports whether preamble is empty or only a code section without comments. The
// server escapes string literals, but copies the argument of browser_press_key into a comment.
func isServerText(preamble string) bool {
	code, hasCode := strings.CutPrefix(preamble, codeHeading)
	return preamble == "" || hasCode && strings.HasSuffix(code, "\n```\n") && !strings.Contains(code, "\n#") && !strings.Contains(code, "\n//")
}

// parseOrigin returns the origin in section, the text after pageHeading.
func parseOrigin(section string) string {
	url, rest, _ := strings.Cut(section, "\n")
	nextLine, _, _ := strings.Cut(rest, "\n")
	if strings.HasPrefix(nextLine, titlePrefix) && strings.HasSuffix(nextLine, consoleTitleSuffix) {
		return ""
	}
	scheme, rest, hasScheme := strings.Cut(url, "://")
	authority, _, _ := strings.Cut(rest, "/")
	values, err := destination.Normalise(destination.URL, scheme+"://"+authority)
	if !hasScheme || scheme != "http" && scheme != "https" || err != nil {
		return ""
	}
	return scheme + "://" + destination.Authority(values[0].Text)
}

var referencePattern = lazyregexp.New(`^(f[0-9]+)?e[0-9]+$`)

// HasOnlyReferences reports whether arguments name every element by its snapshot reference. A
// reference stops resolving when the page navigates, whereas a selector would match in the next page.
func HasOnlyReferences(arguments rawjson.Value) bool {
	targets := []rawjson.Value{arguments.Get("target"), arguments.Get("startTarget"), arguments.Get("endTarget")}
	for _, field := range arguments.Get("fields").Items() {
		targets = append(targets, field.Get("target"))
	}
	return !slices.ContainsFunc(targets, func(target rawjson.Value) bool {
		text, _ := target.Text()
		return target.Exists() && !referencePattern.MatchString(text)
	})
}
