package check

import (
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/pin"
)

func TestFindLongToolNames(t *testing.T) {
	items := []*registry.Item{
		{Kind: pin.Tool, Name: strings.Repeat("a", 64)},
		{Kind: pin.Tool, Name: strings.Repeat("b", 65)},
		{Kind: pin.Prompt, Name: strings.Repeat("c", 65)},
	}
	if warnings := findLongToolNames(items); len(warnings) != 1 || !strings.Contains(warnings[0], `bb" has 65 characters`) {
		t.Errorf("warnings are %q, expected one for the name of 65 characters", warnings)
	}
}
