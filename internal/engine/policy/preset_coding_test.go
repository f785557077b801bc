package policy_test

import (
	"testing"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func TestCodingPresetNeverAppliesToADiscoveredServer(t *testing.T) {
	parsed, err := policy.Parse("policy", []byte("use: [coding]"))
	if err != nil {
		t.Fatal(err)
	}
	tools := rawjson.MustParse(`[{"name": "shell"}, {"name": "read_files"}, {"name": "web_search"}]`).Items()
	if entry := parsed.Bind([]policy.Server{{Tools: tools}}).Tool("shell"); entry != nil {
		t.Errorf("the server's tool has the entry %+v", entry)
	}
	external := policy.Server{Tools: tools, IsExternal: true, Preset: policy.CodingPreset}
	if entry := parsed.Bind([]policy.Server{external}).Tool("shell"); entry == nil || entry.Preset != policy.CodingPreset {
		t.Errorf("the built-in tool has the entry %+v", entry)
	}
}
