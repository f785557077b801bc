package hooks

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// maxScheduledWords limits the words by which a scheduled prompt is recognised.
const maxScheduledWords = 64

// extractUserPrompt returns the part of the event's prompt that the user wrote.
func extractUserPrompt(event *Event) string {
	source := getText(event.fields, "source")
	if event.kind != promptSubmitted || getText(event.fields, "agent_id") != "" || source != "" && source != "user" && source != "sdk" {
		return ""
	}
	prompt := getText(event.fields, "prompt")
	// Gemini CLI appends the files that a prompt mentions, and prepends other hooks' context.
	prompt, _, _ = strings.Cut(prompt, "--- Content from referenced files ---")
	const contextEnd = "</hook_context>"
	if end := strings.LastIndex(prompt, contextEnd); end >= 0 && strings.HasPrefix(prompt, "<hook_context>") {
		prompt = prompt[end+len(contextEnd):]
	}
	for line := range strings.Lines(prompt) {
		if isEnvelopeStart(line) {
			return ""
		}
	}
	return prompt
}

// isEnvelopeStart reports whether line opens an element in which a client wraps text from a subagent,
// a task or another agent, such as <task-notification>. No HTML element has such a name.
func isEnvelopeStart(line string) bool {
	tag, isTag := strings.CutPrefix(line, "<")
	end := strings.IndexFunc(tag, func(r rune) bool { return !unicode.IsLetter(r) && r != '-' && r != '_' })
	if !isTag || end <= 0 {
		return false
	}
	return tag[:end] == "channel" || strings.ContainsAny(tag[1:end], "-_")
}

// addPrompt trusts the destinations that prompt names, unless the agent scheduled it.
func (h *handler) addPrompt(ctx context.Context, prompt string) error {
	if strings.TrimSpace(prompt) == "" || len(prompt) > run.MaxPromptBytes {
		return nil
	}
	if isScheduled, err := h.isScheduledPrompt(prompt); isScheduled || err != nil {
		return err
	}
	_, err := h.Engine.AddPrompt(ctx, h.conversation.Run, prompt, audit.Actor{By: h.event.clientName})
	if errors.Is(err, run.ErrTooManyPrompts) || errors.Is(err, engine.ErrPromptTooLong) { // the prompt grants nothing
		return nil
	}
	return err
}

func (h *handler) getSchedulePath() string {
	return filepath.Join(h.Paths.getStateDirectory(h.conversation.Run.ID), "scheduled-prompts")
}

// recordScheduledPrompt stores hashes of the words of prompt. The event that later submits a scheduled
// prompt does not differ from the user's.
func (h *handler) recordScheduledPrompt(prompt string) error {
	words := splitWords(prompt)
	if len(words) == 0 {
		return nil
	}
	return appendLine(h.getSchedulePath(), strings.Join(h.hashWords(words[:min(len(words), maxScheduledWords)]), " "))
}

// isScheduledPrompt reports whether prompt has all the recorded words of a scheduled prompt.
func (h *handler) isScheduledPrompt(prompt string) (bool, error) {
	records, err := os.ReadFile(h.getSchedulePath())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	promptHashes := map[string]bool{}
	for _, hash := range h.hashWords(splitWords(prompt)) {
		promptHashes[hash] = true
	}
	for record := range strings.Lines(string(records)) {
		if !slices.ContainsFunc(strings.Fields(record), func(hash string) bool { return !promptHashes[hash] }) {
			return true, nil
		}
	}
	return false, err
}

// splitWords returns the runs of ASCII letters and digits in text. It first removes invisible
// characters, which a client may strip.
func splitWords(text string) []string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsSpace(r) && (r < ' ' || r > '~') {
			return -1
		}
		return r
	}, text)
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func (h *handler) hashWords(words []string) (hashes []string) {
	for _, word := range words {
		hashes = append(hashes, h.hashText(word))
	}
	return hashes
}
