package registry

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

type definitionSample struct {
	Kind       pin.Kind      `json:"kind"`
	Definition rawjson.Value `json:"definition"`
}

var validSamples = []definitionSample{
	{pin.Tool, rawjson.MustParse(`{"name":"t","title":"T","description":"d","_meta":{},"execution":{"taskSupport":"optional"},
		"icons":[{"src":"s","mimeType":"m","sizes":["any"],"theme":"dark"}],
		"annotations":{"title":"T","readOnlyHint":true,"destructiveHint":false,"idempotentHint":true,"openWorldHint":false},
		"inputSchema":{"type":"object","properties":{"a":{"type":"string"}},"required":["a"]}}`)},
	{pin.Tool, rawjson.MustParse(`{"name":"t","inputSchema":{"type":"object"},"outputSchema":{"type":"object","required":["a"],
		"properties":{"id":{"$ref":"#/$defs/a~1b"},"b":{"type":["string","null"],"nullable":true,"pattern":"^(?!\\.)[\\w+-]{1,9}\\p{L}$","format":"email"},
			"c":{"anyOf":[{"enum":[1]},{"$ref":"#node"},{"$ref":"#"}],"not":{"minimum":1},"items":{"maxLength":2},"uniqueItems":true}},
		"patternProperties":{"^x":{}},"additionalProperties":false,"dependencies":{"a":["b"]},
		"$defs":{"a/b":{"type":"integer","exclusiveMinimum":0},"n":{"$anchor":"node","properties":{"next":{"$ref":"#/$defs/n"}}}}}}`)},
	{pin.Prompt, rawjson.MustParse(`{"name":"p","title":"P","description":"d","_meta":{},"arguments":[{"name":"a","description":"d","required":true}]}`)},
	{pin.Template, rawjson.MustParse(`{"uriTemplate":"a://{b}","name":"n","title":"N","description":"d","mimeType":"m","_meta":{},
		"annotations":{"audience":["user"],"priority":0.5,"lastModified":"2025-01-12T15:00:58.5+01:00"}}`)},
}

var (
	replacementValues = strings.Fields(`null true false 0 2 "" "text" "any" "#/missing" "#/$defs/a~1b" "https://example.test/s" "2025-01-12T15:00:58"
		[] [null] ["object"] {} {"type":"float"} {"$ref":"#/$defs/a~1b"} {"id":"x"} {"nullable":true} {"$async":true,"type":"null"} {"$id":"a","enum":[]}`)
	patternFragments = strings.Fields(`a z é . - ^ $ | * + ? {2} {3,1} {1,} { } ( ) () (a) (?: (?=a) (?<!a) (?<n>a) (?P<n>a) (?i) [ ] [^ [a-z] [z-a] [\w-a] [a-]
		\ \d \b \- \_ \/ \Z \1 \0 \01 \k<n> \cA \x4 \x41 \u0041 \u{1F600} \u{110000} \p{L} \p{Lu} \p{Greek} \p{Script=Greek} \pL [[:alpha:]]`)
)

// mutateValue returns mutated copies of value: one for each combination of a nested value and a
// replacement, and one for each removed object member.
func mutateValue(value rawjson.Value) (mutants []rawjson.Value) {
	for _, text := range replacementValues {
		mutants = append(mutants, rawjson.MustParse(text))
	}
	for _, member := range value.Members() {
		for _, mutant := range append(mutateValue(member.Value), rawjson.Value{}) {
			mutants = append(mutants, value.With(member.Name, mutant))
		}
	}
	for index, item := range value.Items() {
		for _, mutant := range mutateValue(item) {
			items := value.Items()
			items[index] = mutant
			mutants = append(mutants, rawjson.Array(items...))
		}
	}
	return mutants
}

// validateWithTypeScriptClient returns the client's error for each sample, or "".
func validateWithTypeScriptClient(t *testing.T, samples []definitionSample) (errorTexts []string) {
	command := exec.CommandContext(t.Context(), "node", filepath.Join(testenv.NodeDir(t), "validate-definitions.mjs"))
	command.Stdin = bytes.NewReader(rawjson.From(samples).Bytes())
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(output, &errorTexts); err != nil || len(errorTexts) != len(samples) {
		t.Fatalf("%d results for %d samples: %v", len(errorTexts), len(samples), err)
	}
	return errorTexts
}

func TestValidDefinitionsKeepTheirBytes(t *testing.T) {
	for _, sample := range validSamples {
		if repaired, err := repairDefinition(sample.Kind, sample.Definition); err != nil || !isSameJSON(repaired, sample.Definition) {
			t.Errorf("repairDefinition(%s) = %s, %v", sample.Definition, repaired, err)
		}
	}
}

func TestTypeScriptClientAcceptsEveryRepairedDefinition(t *testing.T) {
	t.Parallel()
	var samples []definitionSample
	isSeen := map[string]bool{}
	for _, valid := range validSamples {
		idField := valid.Definition.Members()[0].Name
		for _, mutant := range mutateValue(valid.Definition) {
			repaired, err := repairDefinition(valid.Kind, mutant)
			// List omits an item without an id. Package mcp/server rewrites the remaining schemas for legacy
			// clients.
			if err != nil || mutant.Get(idField).Kind() != '"' || isRewrittenForLegacyClients(repaired) || isSeen[repaired.String()] {
				continue
			}
			isSeen[repaired.String()] = true
			samples = append(samples, definitionSample{valid.Kind, repaired})
		}
	}
	if len(samples) < 400 {
		t.Fatalf("distinct sample count = %d, expected at least 400", len(samples))
	}
	for i, errorText := range validateWithTypeScriptClient(t, samples) {
		if errorText != "" {
			t.Errorf("the client rejected %s: %s", samples[i].Definition.Canonical(), errorText)
		}
	}
}

func isRewrittenForLegacyClients(tool rawjson.Value) bool {
	for _, field := range []string{"inputSchema", "outputSchema"} {
		for _, property := range tool.Get(field, "properties").Members() {
			if isBoolean(property.Value) {
				return true
			}
		}
	}
	return tool.Get("outputSchema").Exists() && tool.Get("outputSchema", "type").String() != `"object"`
}

func TestPatternCheckAgreesWithJavaScript(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	patterns := make([]string, 1500)
	samples := make([]definitionSample, len(patterns))
	for i := range patterns {
		for range 1 + random.IntN(4) {
			patterns[i] += patternFragments[random.IntN(len(patternFragments))]
		}
		samples[i] = definitionSample{pin.Tool, rawjson.MustParse(`{"name":"t","inputSchema":{"type":"object"},` +
			`"outputSchema":{"type":"object","pattern":` + rawjson.String(patterns[i]).String() + `}}`)}
	}
	for i, errorText := range validateWithTypeScriptClient(t, samples) {
		if actual := isECMAScriptPattern(patterns[i]); actual != (errorText == "") {
			t.Errorf("isECMAScriptPattern(%q) = %v, but the client's error is %q", patterns[i], actual, errorText)
		}
	}
}
