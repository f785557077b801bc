package catalogue_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func newTool(name, description string) catalogue.Definition {
	return catalogue.Define(pin.Tool, name, rawjson.From(map[string]string{"name": name, "description": description}))
}

func TestCanonicalFormIgnoresJSONFormatting(t *testing.T) {
	definition := catalogue.Define(pin.Tool, "a", rawjson.MustParse(`{ "name": "\u0061", "b": {"z": 9007199254740993, "y": "<\u00e9\/>"} }`))
	if expected := `{"b":{"y":"<é/>","z":9007199254740993},"name":"a"}`; definition.Canonical != expected {
		t.Errorf("Canonical = %s, expected %s", definition.Canonical, expected)
	}
}

func TestReview(t *testing.T) {
	var pins []pin.Pin
	for _, step := range []struct {
		listing  []catalogue.Definition
		accepted string
		expected string
	}{
		{[]catalogue.Definition{newTool("a", "one"), newTool("b", "hid\u202eden")}, "", "a:pinned b:flagged"},
		{[]catalogue.Definition{newTool("a", "one"), newTool("b", "hid\u202eden")}, "", ""},
		{[]catalogue.Definition{newTool("a", "two"), newTool("c", "new")}, "", "a:changed c:added b:withdrawn"},
		{[]catalogue.Definition{newTool("a", "one"), newTool("c", "new")}, "c", "a:withdrawn c:approved"},
		{nil, "", ""},
		{[]catalogue.Definition{newTool("a", "three")}, "", "a:changed"},
	} {
		var got []string
		for _, change := range catalogue.Review("s", pins, step.listing, func(d catalogue.Definition) bool { return d.Name == step.accepted }) {
			got = append(got, fmt.Sprint(change.Name, ":", change.Outcome))
			pins = append(slices.DeleteFunc(pins, func(p pin.Pin) bool { return p.Key == change.Key }), change.Pin)
		}
		if strings.Join(got, " ") != step.expected {
			t.Fatalf("Review = %q, expected %q", got, step.expected)
		}
	}
	if diff := pins[len(pins)-1].Pending().Diff; !strings.Contains(diff, "-  \"description\": \"one\",\n+  \"description\": \"three\",") {
		t.Errorf("the diff lacks the description change:\n%s", diff)
	}
}
