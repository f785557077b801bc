package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/registry"
	"github.com/theory/jsonpath/spec"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// TrustRule selects the values in a result that become trusted destinations of the
// run.
type TrustRule struct {
	Kind          string
	Path          string // the source text of Query
	Query         *jsonpath.Path
	extractsLinks bool
}

type trustRuleDocument struct {
	Kind      string `key:"kind"`
	Path      string `key:"path"`
	Links     bool   `key:"links"`
	FetchOnly bool   `key:"fetch_only"`
}

// maxQueryLength bounds the depth to which the JSONPath parser recurses.
const maxQueryLength = 4096

func (d trustRuleDocument) compileRule(node strictdecode.Value) TrustRule {
	checkIdentifier(node.At("kind"), d.Kind, "email, url or path")
	if d.Links && d.Kind != destination.URL {
		node.At("links").Errorf("needs kind: url")
	}
	if d.FetchOnly && d.Kind != destination.URL {
		node.At("fetch_only").Errorf("needs kind: url")
	}
	if len(d.Path) > maxQueryLength {
		node.At("path").Errorf("is longer than %d bytes", maxQueryLength)
		return TrustRule{}
	}
	query, err := parseQuery(d.Path)
	if err != nil {
		node.At("path").Errorf("must be a JSONPath such as $[*].email: %v", err)
	}
	if d.FetchOnly {
		d.Kind = destination.FetchableURL
	}
	return TrustRule{d.Kind, d.Path, query, d.Links}
}

// newFunctionRegistry returns the JSONPath function registry. Each function compiles its pattern once, at load
// time. The library's built-in functions would accept a pattern from the result, ignore an invalid
// pattern, and let match(@, 'a|b') accept any text that starts with a.
func newFunctionRegistry() *registry.Registry {
	functions := registry.New()
	original := *functions.Get("match")
	const anchored, unanchored = `\A(?:%s)\z`, `%s`
	*functions.Get("match") = *newMatchFunction("match", original, anchored, matchText)
	*functions.Get("search") = *newMatchFunction("search", original, unanchored, matchText)
	keys := newMatchFunction("match_keys", original, anchored, matchKeys)
	_ = functions.Register(keys.Name(), spec.FuncLogical, keys.Validate, keys.Evaluate) // fails only for a duplicate name
	return functions
}

func matchText(subject any, pattern *regexp.Regexp) bool {
	text, isText := subject.(string)
	return isText && pattern.MatchString(text)
}

// matchKeys reports whether subject is an object whose keys all match pattern. It supports access
// control maps, whose keys RFC 9535 cannot test.
func matchKeys(subject any, pattern *regexp.Regexp) bool {
	object, all := subject.(map[string]any)
	for key := range object {
		all = all && pattern.MatchString(key)
	}
	return all
}

// newMatchFunction returns a JSONPath function with the same signature as template. The function applies test
// to its first argument, with its pattern argument wrapped in patternFormat.
func newMatchFunction(name string, template spec.FuncExtension, patternFormat string, test func(any, *regexp.Regexp) bool) *spec.FuncExtension {
	patterns := map[any]*regexp.Regexp{}
	validate := func(args []spec.FuncExprArg) (err error) {
		if err := template.Validate(args); err != nil {
			return err
		}
		if literal, ok := args[1].(*spec.LiteralArg); ok {
			if pattern, ok := literal.Value().(string); ok {
				if _, err = regexp.Compile(pattern); err == nil {
					patterns[pattern], err = regexp.Compile(fmt.Sprintf(patternFormat, pattern))
				}
				return err
			}
		}
		return errors.New("the pattern must be a string literal")
	}
	evaluate := func(args []spec.PathValue) spec.PathValue {
		subject := spec.ValueFrom(args[0])
		return spec.Logical(subject != nil && test(subject.Value(), patterns[spec.ValueFrom(args[1]).Value()]))
	}
	return spec.Extension(name, spec.FuncLogical, validate, evaluate)
}

// extractDocuments returns the documents that trust rules query: structuredContent if present, and otherwise
// each text block of a tool or resource result.
func extractDocuments(result rawjson.Value) []any {
	if structured := result.Get("structuredContent"); !isMissing(structured) {
		return []any{decodeDocument(structured.String())}
	}
	var found []any
	for _, block := range append(result.Get("content").Items(), result.Get("contents").Items()...) {
		if text, isText := block.Get("text").Text(); isText {
			found = append(found, decodeDocument(text))
		}
	}
	return found
}

// decodeDocument returns the decoded value if text is unambiguous JSON, and text itself otherwise.
// Numbers stay json.Number, because ids can exceed float64 precision.
func decodeDocument(text string) any {
	var document any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if _, err := rawjson.Parse([]byte(text)); err != nil || decoder.Decode(&document) != nil {
		return text
	}
	return document
}

func (o *Outcome) applyTrustRules(trustRules []TrustRule, documents []any) {
	seen := map[run.Destination]bool{}
	for _, trustRule := range trustRules {
		var texts []string
		for _, document := range documents {
			texts = appendTexts(texts, []any(trustRule.Query.Select(document)))
		}
		if len(texts) == 0 {
			o.UnmatchedPaths = append(o.UnmatchedPaths, trustRule.Path)
		}
		for _, text := range texts {
			for _, value := range trustRule.extractDestinations(text) {
				if !seen[value] {
					seen[value] = true
					o.TrustedDestinations = append(o.TrustedDestinations, value)
				}
			}
		}
	}
}

// appendTexts appends the strings and numbers in node to texts, recursing into arrays. It skips
// objects, because the JSONPath did not select their members.
func appendTexts(texts []string, node any) []string {
	switch node := node.(type) {
	case string:
		return append(texts, node)
	case json.Number:
		return append(texts, normaliseNumber(node.String()))
	case []any:
		for _, item := range node {
			texts = appendTexts(texts, item)
		}
	}
	return texts
}

func (r TrustRule) extractDestinations(text string) []run.Destination {
	if r.Kind == destination.FetchableURL {
		r.Kind = destination.URL
		urls := r.extractDestinations(text)
		for i := range urls {
			urls[i].Kind = destination.FetchableURL
		}
		return urls
	}
	if !r.extractsLinks {
		values, _ := destination.Normalise(r.Kind, text) // invalid text yields no destination
		return values
	}
	var values []run.Destination
	for link := range destination.NewText(text).Links() {
		if link.Readable && link.Kind == r.Kind {
			values = append(values, link.Destination)
		}
	}
	return values
}
