package destination

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Limits on the filesystem work of one call. A path that exceeds any limit requires approval.
const (
	maxLookups          = 8192 // distinct paths passed to Lstat
	maxDepth            = 128  // existing components in one path; each lookup traverses all of them
	maxParentComponents = 32   // .. components in one path
	maxParentOffset     = 1024 // bytes of cleaned path before a .. component
)

// Disk provides the filesystem state that policy evaluation needs: protected paths and symbolic link
// targets. A nil Disk has neither, and never accesses the filesystem.
type Disk struct {
	// protected and reserved contain case-folded paths, each as given and with symbolic links resolved.
	protected, reserved []string
	cache               *lookupCache // nil unless the Disk comes from WithLookupCache
}

// lookupCache caches the filesystem lookups of one call.
type lookupCache struct {
	entries map[string]entryInfo // by path
	// variants maps a directory and a match key to an entry name that differs from that key.
	variants map[string]map[string]string
}

// entryInfo describes one directory entry.
type entryInfo struct {
	exists, isLink bool
	target         string // the resolved path; empty for a broken link
}

// WithLookupCache returns a Disk that reads each path and directory at most once, and
// at most maxLookups paths. It is not safe for concurrent use.
func (d *Disk) WithLookupCache() *Disk {
	if d == nil {
		return nil
	}
	return &Disk{d.protected, d.reserved, &lookupCache{map[string]entryInfo{}, map[string]map[string]string{}}}
}

// NewDisk returns a Disk that protects the given files and directories, which need not exist yet.
func NewDisk(protected ...string) *Disk { return &Disk{protected: expandPathVariants(protected)} }

// WithReserved returns a Disk that also protects files that must not be created.
// Their ancestor directories stay unprotected; see [Disk.ContainsReserved].
func (d *Disk) WithReserved(files ...string) *Disk {
	return &Disk{protected: d.protected, reserved: expandPathVariants(files)}
}

// expandPathVariants returns each of paths, absolute and case-folded, both as given and with symbolic
// links resolved.
func expandPathVariants(paths []string) []string {
	var variants []string
	for _, name := range paths {
		absolute, err := filepath.Abs(name)
		if name == "" || err != nil {
			continue
		}
		absolute = filepath.ToSlash(absolute)
		variants = append(variants, foldCase(absolute))
		if resolved, ok := new(Disk).Resolve(absolute); ok {
			variants = append(variants, foldCase(resolved))
		}
	}
	return variants
}

// foldCase normalises name so that names of the same file on macOS or Windows compare equal.
func foldCase(name string) string {
	if isASCII(name) {
		return strings.ToLower(name)
	}
	return cases.Fold().String(toMatchKey(name))
}

// toMatchKey returns the form in which the reference filesystem server compares a
// name that has no exact match on disk: NFC, with every space separator as U+0020.
func toMatchKey(name string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Zs, r) {
			return ' '
		}
		return r
	}, norm.NFC.String(name))
}

// Protects reports whether cleaned is a protected or reserved path, is a descendant of either, or is
// an ancestor of a protected path. A relative path matches if it could resolve to such a path.
func (d *Disk) Protects(cleaned string) bool {
	if d == nil {
		return false
	}
	return d.IsInsideProtected(cleaned) || mayContainAny(foldCase(cleaned), d.protected)
}

// IsInsideProtected is like [Disk.Protects], but is false for an ancestor of a protected path.
func (d *Disk) IsInsideProtected(cleaned string) bool {
	name := foldCase(cleaned)
	isInside := func(protected string) bool { return mayBeUnder(name, protected) }
	return d != nil && (slices.ContainsFunc(d.protected, isInside) || slices.ContainsFunc(d.reserved, isInside))
}

// ContainsReserved reports whether cleaned is an ancestor directory of a reserved file. A relative
// path matches if it could resolve to such a directory.
func (d *Disk) ContainsReserved(cleaned string) bool {
	return d != nil && mayContainAny(foldCase(cleaned), d.reserved)
}

func mayBeUnder(name, directory string) bool {
	if IsAbsolute(name) {
		return IsUnder(name, directory)
	}
	return strings.Contains("/"+name+"/", "/"+path.Base(directory)+"/")
}

func mayContainAny(name string, paths []string) bool {
	return slices.ContainsFunc(paths, func(inner string) bool {
		if IsAbsolute(name) {
			return IsUnder(inner, name)
		}
		last := path.Base(name)
		return last == "." || last == ".." || strings.Contains(inner+"/", "/"+last+"/")
	})
}

// Resolve resolves the symbolic links in the longest existing prefix of cleaned. It fails on a broken
// link, because a write would create the link's target, and when maxDepth or maxLookups is exceeded.
func (d *Disk) Resolve(cleaned string) (resolved string, ok bool) {
	if d == nil || !filepath.IsAbs(cleaned) {
		return cleaned, true
	}
	volume := filepath.VolumeName(cleaned)
	resolved = volume + string(filepath.Separator)
	remaining := cleaned[len(volume)+1:]
	for depth := 0; remaining != ""; depth++ {
		if depth > maxDepth || d.isLookupLimitReached() {
			return "", false
		}
		name, rest, _ := strings.Cut(remaining, "/")
		entry := d.findEntry(resolved, name)
		if !entry.exists {
			break
		}
		if entry.target == "" {
			return "", false
		}
		resolved, remaining = entry.target, rest
	}
	if runtime.GOOS == "windows" { // expands short names, such as GIT~1
		var err error
		if resolved, err = filepath.EvalSymlinks(resolved); err != nil {
			return "", false
		}
	}
	return filepath.ToSlash(filepath.Join(resolved, remaining)), true
}

// HasDotDotAfterSymlink reports whether a .. component in the uncleaned path text may follow a symbolic link.
// The operating system then uses the parent of the link's target, whereas [CleanPath] uses the parent
// of the link.
func (d *Disk) HasDotDotAfterSymlink(text string) bool {
	if d == nil || !strings.Contains(text, "..") {
		return false
	}
	first, rest, _ := strings.Cut(text, "/")
	root, err := CleanPath(first + "/")
	isAbsolute := err == nil && filepath.IsAbs(root)
	current := append(make([]byte, 0, len(root)+len(text)), strings.TrimSuffix(root, "/")...)
	parentCount := 0
	for name := range strings.SplitSeq(rest, "/") {
		switch name {
		case "", ".":
		case "..":
			parentCount++
			if parentCount > maxParentComponents || len(current) > maxParentOffset || d.isLookupLimitReached() || isAbsolute && d.lookUpEntry(string(current)).isLink {
				return true
			}
			current = current[:max(bytes.LastIndexByte(current, '/'), 0)]
		default:
			current = append(append(current, '/'), name...)
		}
	}
	return false
}

func (d *Disk) isLookupLimitReached() bool {
	return d.cache != nil && len(d.cache.entries) >= maxLookups
}

func (d *Disk) lookUpEntry(name string) entryInfo {
	if d.cache == nil {
		return readEntryInfo(name)
	}
	entry, found := d.cache.entries[name]
	if !found {
		entry = readEntryInfo(name)
		d.cache.entries[name] = entry
	}
	return entry
}

func readEntryInfo(name string) entryInfo {
	info, err := os.Lstat(name)
	if err != nil {
		return entryInfo{}
	}
	if info.Mode()&os.ModeSymlink == 0 {
		return entryInfo{exists: true, target: name}
	}
	target, _ := filepath.EvalSymlinks(name) // empty on failure
	return entryInfo{exists: true, isLink: true, target: target}
}

// variantASCII lists the ASCII characters that are the match key of another character, as K is of the
// Kelvin sign.
const variantASCII = "K;` "

// findEntry returns the entry of directory called name, or else an entry with the same match key.
func (d *Disk) findEntry(directory, name string) entryInfo {
	prefix := strings.TrimSuffix(directory, string(filepath.Separator)) + string(filepath.Separator)
	entry := d.lookUpEntry(prefix + name)
	if entry.exists || isASCII(name) && !strings.ContainsAny(name, variantASCII) {
		return entry
	}
	key := toMatchKey(name)
	if entry := d.lookUpEntry(prefix + key); entry.exists {
		return entry
	}
	if variant, found := d.listVariants(directory)[key]; found {
		return d.lookUpEntry(prefix + variant)
	}
	return entryInfo{}
}

func (d *Disk) listVariants(directory string) map[string]string {
	if d.cache != nil && d.cache.variants[directory] != nil {
		return d.cache.variants[directory]
	}
	variants := map[string]string{}
	entries, _ := os.ReadDir(directory) // empty if directory is unreadable or is a file
	for _, entry := range slices.Backward(entries) {
		if key := toMatchKey(entry.Name()); key != entry.Name() {
			variants[key] = entry.Name()
		}
	}
	if d.cache != nil {
		d.cache.variants[directory] = variants
	}
	return variants
}
