//go:build unix

package protect

import (
	"path/filepath"
	"slices"
	"strings"
)

// maxIncludeDepth is Git's limit on nested includes.
const maxIncludeDepth = 10

// configEntry is one variable of a Git configuration file. section and name are in lower case.
type configEntry struct{ section, subsection, name, value string }

// configSpace is the white space of a Git configuration file, apart from the newline.
const configSpace = " \t\r"

// parseGitConfig parses the syntax of git-config(1). For a text that Git rejects, the result is unspecified.
func parseGitConfig(text string) (entries []configEntry) {
	var keyPrefix string
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n")
	for {
		text = strings.TrimLeft(text, configSpace+"\n")
		switch {
		case text == "":
			return entries
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			keyPrefix, text = readConfigHeader(text[1:])
		default:
			var name, value string
			name, text = cutBeforeAny(text, "=\n")
			if rest, hasValue := strings.CutPrefix(text, "="); hasValue {
				value, text = readConfigValue(rest)
			}
			entries = append(entries, newConfigEntry(keyPrefix+strings.ToLower(strings.TrimSpace(name)), value))
		}
	}
}

// newConfigEntry splits key at its first and last dot. Like Git, it ends key and value at a null character,
// with which a subsection can name any variable.
func newConfigEntry(key, value string) configEntry {
	var entry configEntry
	entry.value, _, _ = strings.Cut(value, "\x00")
	key, _, _ = strings.Cut(key, "\x00")
	dotIndex := strings.LastIndexByte(key, '.')
	entry.section, entry.subsection, _ = strings.Cut(key[:max(dotIndex, 0)], ".")
	entry.name = strings.ToLower(key[dotIndex+1:])
	return entry
}

// cutBeforeAny splits text before its first character that is in characters.
func cutBeforeAny(text, characters string) (before, rest string) {
	if index := strings.IndexAny(text, characters); index >= 0 {
		return text[:index], text[index:]
	}
	return text, ""
}

// readConfigHeader reads a section header after its opening bracket. keyPrefix is "section." or "section.subsection.".
func readConfigHeader(text string) (keyPrefix, rest string) {
	section, text := cutBeforeAny(text, configSpace+"]\n")
	prefix := []byte(strings.ToLower(section) + ".")
	text, hasSubsection := strings.CutPrefix(strings.TrimLeft(text, configSpace), `"`)
	if hasSubsection {
		for ; text != "" && text[0] != '"' && text[0] != '\n'; text = text[1:] {
			if text[0] == '\\' && len(text) > 1 {
				text = text[1:]
			}
			prefix = append(prefix, text[0])
		}
		prefix, text = append(prefix, '.'), strings.TrimPrefix(text, `"`)
	}
	return string(prefix), strings.TrimPrefix(text, "]")
}

// readConfigValue reads up to the end of the line or a comment, and removes quotes, escapes and the
// unquoted white space at both ends.
func readConfigValue(text string) (value, rest string) {
	var result []byte
	trimmedLength, isQuoted := 0, false
	for ; text != "" && text[0] != '\n'; text = text[1:] {
		switch character := text[0]; {
		case !isQuoted && (character == '#' || character == ';'):
			return string(result[:trimmedLength]), text
		case !isQuoted && strings.IndexByte(configSpace, character) >= 0:
			if len(result) > 0 {
				result = append(result, character)
			}
			continue
		case character == '"':
			isQuoted = !isQuoted
		case character != '\\':
			result = append(result, character)
		case len(text) > 1:
			text = text[1:]
			result = appendConfigEscape(result, text[0])
		}
		trimmedLength = len(result)
	}
	return string(result[:trimmedLength]), text
}

// appendConfigEscape appends the meaning of character after a backslash.
func appendConfigEscape(value []byte, character byte) []byte {
	if character == '\n' {
		return value
	}
	if index := strings.IndexByte("tnb", character); index >= 0 {
		character = "\t\n\b"[index]
	}
	return append(value, character)
}

// addConfigReferences records the hook directories and included files that file names, and
// returns the content of file.
func (s *scanner) addConfigReferences(file, gitDirectory string, depth int) []byte {
	content := readSmallFile(file)
	for _, entry := range parseGitConfig(string(content)) {
		switch {
		case entry.value == "":
		case entry.section == "core" && (entry.name == "hookspath" || (entry.name == "fsmonitor" && strings.Contains(entry.value, "/"))):
			s.addHooksPath(entry.value, gitDirectory)
		case (entry.section == "include" || entry.section == "includeif") && entry.name == "path" && depth < maxIncludeDepth:
			included := joinUncleaned(filepath.Dir(file), s.expandHome(entry.value))
			if !slices.Contains(s.Referenced, included) {
				s.Referenced = append(s.Referenced, included)
				s.addConfigReferences(included, gitDirectory, depth+1)
			}
		}
	}
	return content
}

// addHooksPath records hooksPath, which Git resolves against each working tree of the repository.
func (s *scanner) addHooksPath(hooksPath, gitDirectory string) {
	bases := []string{gitDirectory}
	if filepath.Base(gitDirectory) == ".git" {
		bases = append(bases, filepath.Dir(gitDirectory))
	}
	for _, entry := range parseGitConfig(string(readSmallFile(gitDirectory + "/config"))) {
		if entry.section == "core" && entry.name == "worktree" {
			bases = append(bases, joinUncleaned(gitDirectory, entry.value))
		}
	}
	linked, _ := readDirectory(gitDirectory + "/worktrees") // most repositories have none
	for _, entry := range linked {
		if worktree, found := findLinkedWorktree(gitDirectory + "/worktrees/" + entry.Name()); found {
			bases = append(bases, worktree)
		}
	}
	for _, base := range bases {
		path := joinUncleaned(base, s.expandHome(hooksPath))
		s.Referenced = append(s.Referenced, path)
		if filepath.Base(path) == "_" { // Husky's hooks run the scripts in the parent directory
			s.Referenced = append(s.Referenced, filepath.Dir(path))
		}
	}
}

func (s *scanner) expandHome(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return s.Scope.Home + "/" + rest
	}
	return path
}
