package destination

import (
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/escape"
)

// Case-folded directories whose files the system or the user's programs execute or load as settings.
var (
	systemDirectories = []string{
		"/applications", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/opt", "/private/etc", "/private/var/at", "/private/var/db",
		"/private/var/root", "/proc", "/run", "/snap", "/sys", "/system", "/usr", "/var/lib", "/var/log", "/var/root", "/var/run", "/var/spool", "/var/www",
	}
	programDirectoryNames = []string{
		"appdata", "bin", "library", "node_modules", "program files", "program files (x86)", "programdata", "sbin", "site-packages", "windows",
	}
)

// SuggestKnown returns an entry for [Known.Add] that covers value. The entry is value itself or, for a
// path, its directory. It is never a mail domain or a host, since anyone may have an account there.
// isSafe is false if no entry should be suggested.
func SuggestKnown(value run.Destination, disk *Disk) (entry run.Destination, isSafe bool) {
	entry = value
	switch value.Kind {
	case Path:
		coverage, isCovered := Widen(value)
		if !isCovered || IsTooBroad(coverage.Text, disk) || disk.Protects(coverage.Text) || isSensitiveDirectory(coverage.Text) {
			return entry, false
		}
		entry = coverage.Destination
	case URL:
		// A URL without a path would be read as a host, and a query may contain a credential.
		if _, rest, _ := cutScheme(value.Text); !strings.Contains(rest, "/") || strings.ContainsAny(rest, "?#") {
			return entry, false
		}
	}
	var known Known
	isLiteral := !strings.Contains(entry.Text, "*") && escape.Line(entry.Text) == entry.Text
	return entry, isLiteral && known.Add(entry.Kind, entry.Text) == nil && known.Covers(value, disk)
}

// isSensitiveDirectory reports whether directory belongs to the system, contains programs, or is the
// home directory of any user.
func isSensitiveDirectory(directory string) bool {
	folded := foldCase(directory)
	segments := strings.Split(folded, "/") // the first is empty, or a drive
	isHome := len(segments) == 3 && (segments[1] == "home" || segments[1] == "users")
	return isHome || slices.ContainsFunc(systemDirectories, func(system string) bool { return IsUnder(folded, system) }) ||
		slices.ContainsFunc(segments, func(segment string) bool { return slices.Contains(programDirectoryNames, segment) })
}
