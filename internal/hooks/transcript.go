package hooks

import (
	"bufio"
	"bytes"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/rawjson"
)

// maxParentCandidates limits the transcripts that are searched for the parent of a fork.
const maxParentCandidates = 50

// readLines yields the lines of the file at path, each valid until the next. An unreadable file has none.
func readLines(path string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		file, err := os.Open(path)
		if err != nil {
			return
		}
		defer file.Close()
		scanner := bufio.NewScanner(file)
		scanner.Buffer(nil, MaxEventBytes)
		for scanner.Scan() {
			if !yield(scanner.Bytes()) {
				return
			}
		}
	}
}

// readTranscript yields the records of the event's transcript that contain substring.
func readTranscript(event *Event, substring string) iter.Seq[rawjson.Value] {
	return func(yield func(rawjson.Value) bool) {
		for line := range readLines(getText(event.fields, "transcript_path")) {
			if !bytes.Contains(line, []byte(substring)) {
				continue
			}
			if record, err := rawjson.Parse(bytes.Clone(line)); err == nil && !yield(record) {
				return
			}
		}
	}
}

// readCodexMetadata returns the payload of the first session_meta record in the event's transcript.
func readCodexMetadata(event *Event) rawjson.Value {
	for record := range readTranscript(event, `"session_meta"`) {
		return record.Get("payload")
	}
	return rawjson.Value{}
}

// findClaudeParent returns the conversation whose transcript also has the first message of the event's.
// Claude Code names no parent, but a fork keeps the ids of the messages that it copies.
func findClaudeParent(event *Event) string {
	var messageID string
	for record := range readTranscript(event, `"uuid"`) {
		messageID = getText(record, "uuid")
		if messageID != "" {
			break
		}
	}
	if messageID == "" {
		return ""
	}
	member := []byte(`"uuid":"` + messageID + `"`)
	directory, ownName := filepath.Split(getText(event.fields, "transcript_path"))
	for _, name := range listNewestTranscripts(directory, ownName) {
		for line := range readLines(filepath.Join(directory, name)) {
			if bytes.Contains(line, member) {
				return strings.TrimSuffix(name, ".jsonl")
			}
		}
	}
	return ""
}

// listNewestTranscripts returns the names of the transcripts in directory except ownName, newest first.
func listNewestTranscripts(directory, ownName string) (names []string) {
	entries, _ := os.ReadDir(directory) // an unreadable directory has no candidates
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.Name() != ownName && strings.HasSuffix(entry.Name(), ".jsonl") {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files[:min(len(files), maxParentCandidates)] {
		names = append(names, file.Name())
	}
	return names
}

// listClaudePrompts yields the text of the user messages in the event's transcript.
func listClaudePrompts(event *Event) iter.Seq[string] {
	return func(yield func(string) bool) {
		for record := range readTranscript(event, `"role":"user"`) {
			if text, isText := record.Get("message", "content").Text(); isText && !yield(text) {
				return
			}
		}
	}
}
