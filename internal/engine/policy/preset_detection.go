package policy

import (
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/rawjson"
)

const (
	// minNameMatches is the minimum number of matching tool names that identifies a server without
	// matching schemas.
	minNameMatches = 3
	// minSignatureMatches is the number of matching tool signatures that identifies a server, regardless
	// of how many other tools the server or the preset has.
	minSignatureMatches = 12
)

// descriptionMarkers maps each preset with fewer than minNameMatches tools to text that its
// server's tool descriptions contain.
var descriptionMarkers = map[string]string{"context7": "Context7", "fetch": "Fetches a URL from the internet"}

// DetectPreset returns the name of the preset that matches s, or "". If several match, it returns
// the one with entries for the most tools. A match is partial, because servers add tools, and run with
// optional tool sets or a subset.
func (s Server) DetectPreset() (detected string) {
	approvedTools := slices.DeleteFunc(slices.Clone(s.Tools), func(tool rawjson.Value) bool { return s.UnapprovedTools[ToolName(tool)] })
	maxCount := 0
	for _, preset := range ListPresets() {
		if preset == CodingPreset {
			continue
		}
		if count := countMatchingTools(preset, approvedTools); count > maxCount {
			detected, maxCount = preset, count
		}
	}
	return detected
}

// countMatchingTools returns how many of tools have an entry in preset, or 0 if they do not
// identify the preset's server.
func countMatchingTools(preset string, tools []rawjson.Value) int {
	names := getPresetToolNames()[preset]
	if !slices.ContainsFunc(tools, func(tool rawjson.Value) bool { return names[ToolName(tool)] }) {
		return 0
	}
	entries := loadPreset(preset)
	nameCount, signatureCount := 0, 0
	for _, tool := range tools {
		entry := entries[ToolName(tool)]
		if entry == nil {
			continue
		}
		nameCount++
		description, _ := tool.Get("description").Text()
		if entry.matchesSignature(tool) && strings.Contains(description, descriptionMarkers[preset]) {
			signatureCount++
		}
	}
	coversServer := nameCount >= minNameMatches && nameCount*3 >= len(tools)*2
	coversPreset := signatureCount >= minSignatureMatches || signatureCount*3 >= len(entries)*2
	if !coversServer && !coversPreset {
		return 0
	}
	return nameCount
}

// matchesSignature reports whether the arguments that tool's schema and e.ReviewedArguments share are
// at least half of each list.
func (e *Entry) matchesSignature(tool rawjson.Value) bool {
	arguments := ListArguments(tool)
	sharedCount := 0
	for _, argument := range arguments {
		if slices.Contains(e.ReviewedArguments, argument.Name) {
			sharedCount++
		}
	}
	return sharedCount*2 >= max(len(arguments), len(e.ReviewedArguments))
}
