package destination

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

var errAmbiguousPath = errors.New("is an ambiguous path: it is empty, or has a URL, drive or ~user prefix, a backslash, a control character, a percent escape or a Windows alias")

// expandablePrefix matches a URL, a drive-relative path, or another user's home directory.
var expandablePrefix = lazyregexp.New(`(?i)^(?:[a-z][a-z0-9+.-]*:/|[a-z]:|[~\s])`)

// hasEscapedSyntax reports whether text percent-encodes a dot, a separator, a
// percent sign or NUL, which a server might decode.
func hasEscapedSyntax(text string) bool {
	if !strings.Contains(text, "%") {
		return false
	}
	lower := strings.ToLower(text)
	return slices.ContainsFunc([]string{"%2e", "%2f", "%5c", "%25", "%00"}, func(escape string) bool { return strings.Contains(lower, escape) })
}

// CleanPath resolves . and .. components and a leading ~ in text, and converts separators to slashes.
// A relative path stays relative.
func CleanPath(text string) (string, error) {
	if len(text) > maxLength {
		return "", errTooLong
	}
	if text == "~" || strings.HasPrefix(text, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("starts with ~, but the home directory is not set")
		}
		text = home + text[1:]
	}
	drive := ""
	if hasDrive(text) {
		drive, text = strings.ToUpper(text[:2]), text[2:]
	}
	if drive != "" || runtime.GOOS == "windows" {
		text = strings.ReplaceAll(text, `\`, "/")
		if strings.HasPrefix(text, "//") || hasWindowsAlias(text) {
			return "", errAmbiguousPath
		}
	}
	if text == "" || strings.Contains(text, `\`) || strings.ContainsFunc(text, isControl) {
		return "", errAmbiguousPath
	}
	cleaned := path.Clean(text)
	if hasEscapedSyntax(text) || expandablePrefix.MatchString(text) || expandablePrefix.MatchString(cleaned) {
		return "", errAmbiguousPath
	}
	return drive + cleaned, nil
}

func hasDrive(text string) bool {
	return len(text) > 2 && isLetter(rune(text[0])) && text[1] == ':' && (text[2] == '/' || text[2] == '\\')
}

// hasWindowsAlias reports whether a component of text is an alias of another file on Windows, which
// strips trailing dots and spaces and treats a colon as a stream selector.
func hasWindowsAlias(text string) bool {
	for name := range strings.SplitSeq(text, "/") {
		if name != "." && name != ".." && (strings.TrimRight(name, ". ") != name || strings.Contains(name, ":")) {
			return true
		}
	}
	return false
}

// IsAbsolute reports whether cleaned starts with a slash or a drive letter.
func IsAbsolute(cleaned string) bool { return strings.HasPrefix(cleaned, "/") || hasDrive(cleaned) }

// Join joins directory and cleaned. It returns cleaned unchanged if cleaned is absolute or starts with
// a .. component, or if directory is empty.
func Join(directory, cleaned string) string {
	if directory == "" || IsAbsolute(cleaned) || strings.HasPrefix(cleaned+"/", "../") {
		return cleaned
	}
	return path.Join(filepath.ToSlash(directory), cleaned)
}

// IsUnder reports whether cleaned is directory or a descendant of directory.
func IsUnder(cleaned, directory string) bool {
	_, under := cutDirectoryPrefix(cleaned, directory)
	return under
}

// cutDirectoryPrefix returns the part of cleaned after directory, including the leading slash.
func cutDirectoryPrefix(cleaned, directory string) (rest string, under bool) {
	rest, under = strings.CutPrefix(cleaned, strings.TrimSuffix(directory, "/"))
	return rest, under && (rest == "" || rest[0] == '/')
}
