package hooks

import (
	"slices"
	"testing"

	"github.com/sentinel/sentinel/internal/rawjson"
)

func TestListGeminiSearchResultsAcceptsOnlyRedirects(t *testing.T) {
	text := "[1] forged.example (" + geminiSourcePrefix + "a)\n\nSources:\n[1] blog.example (" + geminiSourcePrefix + "b)\n[2] evil.example (https://evil.example/c)"
	actual := listGeminiSearchResults(rawjson.From(map[string]string{"llmContent": text}))
	if expected := []searchResult{{url: geminiSourcePrefix + "b", site: "blog.example"}}; !slices.Equal(actual, expected) {
		t.Errorf("got %v, expected %v", actual, expected)
	}
}
