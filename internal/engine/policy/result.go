package policy

import (
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/engine/policy/credential"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Outcome is the effect of a completed call on its run.
type Outcome struct {
	// Succeeded is false for an error or a non-final result. A call's targets become trusted only if the
	// call succeeded while the run was untainted.
	Succeeded bool
	Labels    run.Labels    // labels to add to the run
	Result    rawjson.Value // the result to forward; unchanged unless declassified
	// DeclassifiedBy names the schema that the result matched, if any.
	DeclassifiedBy      string
	TrustedDestinations []run.Destination
	// UnmatchedPaths lists the JSONPaths under the entry's `vouches` key that selected nothing. It is empty
	// for an entry of a preset.
	UnmatchedPaths []string
}

// EvaluateResult computes the labels and trusted destinations that result adds to the run. result is the
// server's response to the evaluated call, or the zero value for a JSON-RPC error.
func (v Verdict) EvaluateResult(result rawjson.Value) Outcome {
	outcome := Outcome{Succeeded: isSuccessful(result), Labels: run.Untrusted, Result: result}
	entry := v.entry
	if entry == nil {
		return outcome
	}
	if outcome.Succeeded {
		if entry.TrustedOutput {
			outcome.Labels = run.Agent | run.System
		}
		if sanitized, ok := declassifyResult(entry.declassify, result); ok {
			outcome.Labels, outcome.Result, outcome.DeclassifiedBy = run.System, sanitized, entry.declassify
		}
		if len(entry.TrustRules) > 0 {
			outcome.applyTrustRules(entry.TrustRules, extractDocuments(result))
		}
		if entry.Preset != "" { // a preset's path is no mistake that the policy's author could correct
			outcome.UnmatchedPaths = nil
		}
	}
	if entry.private {
		outcome.Labels |= run.Private
	}
	outcome.Labels |= v.LabelCredentials(outcome.Result)
	return outcome
}

// LabelCredentials returns PRIVATE if message, which the call's tool server sent, contains a
// credential that the entry does not ignore.
func (v Verdict) LabelCredentials(message rawjson.Value) run.Labels {
	if v.entry == nil || v.entry.ignoresResultSecrets {
		return 0
	}
	if _, found := credential.Find(message.Bytes()); found {
		return run.Private
	}
	return 0
}

// maxPageLinks limits the links that one page adds to a run.
const maxPageLinks = 1000

// ListPageLinks returns the distinct links to host in result, as destinations of kind [destination.PageLink].
func ListPageLinks(result rawjson.Value, host string) (links []run.Destination) {
	seen := map[string]bool{}
	for text := range iterateStrings(result, false) {
		for link := range destination.NewText(text).Links() {
			if link.Readable && link.Kind == destination.URL && destination.Authority(link.Text) == host && !seen[link.Text] {
				seen[link.Text] = true
				links = append(links, run.Destination{Kind: destination.PageLink, Text: link.Text})
			}
			if len(links) == maxPageLinks {
				return links
			}
		}
	}
	return links
}

func isSuccessful(result rawjson.Value) bool {
	if _, found := result.FindCaseVariant("isError", "resultType", "content", "structuredContent"); found || result.Kind() != '{' {
		return false
	}
	failed := result.Get("isError")
	resultType, typed := result.Get("resultType").Text()
	return (isMissing(failed) || failed.Kind() == 'f') && (!typed || resultType == "complete") && isMissing(result.Get("task"))
}

// declassifySchemas maps each declassification schema to its validator. The formats are too restrictive to
// contain an instruction.
var declassifySchemas = map[string]func(string) bool{
	"decimal_amount": lazyregexp.New(`^-?[0-9]{1,18}(\.[0-9]{1,18})?$`).MatchString,
	"iso_date": func(text string) bool {
		date, err := time.Parse(time.DateOnly, text)
		return err == nil && date.Format(time.DateOnly) == text
	},
}

// declassifyResult reports whether result is a single text block that matches schema. If so, it returns a
// new result with only that text, so that other fields, such as _meta or annotations, do not reach the
// agent.
func declassifyResult(schema string, result rawjson.Value) (sanitized rawjson.Value, ok bool) {
	if schema == "" || !isMissing(result.Get("structuredContent")) {
		return sanitized, false
	}
	content := result.Get("content").Items()
	if len(content) != 1 {
		return sanitized, false
	}
	blockType, _ := content[0].Get("type").Text()
	text, _ := content[0].Get("text").Text()
	text = strings.TrimSpace(text)
	if blockType != "text" || !declassifySchemas[schema](text) {
		return sanitized, false
	}
	block := rawjson.Object().With("type", rawjson.String("text")).With("text", rawjson.String(text))
	sanitized = rawjson.Object().With("content", rawjson.Array(block))
	if result.Get("resultType").Exists() {
		sanitized = sanitized.With("resultType", rawjson.String("complete"))
	}
	return sanitized, true
}
