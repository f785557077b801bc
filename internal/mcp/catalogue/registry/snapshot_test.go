package registry_test

import (
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func TestWithheldToolDoesNotAffectOtherEffects(t *testing.T) {
	starter, err := policy.NewStarter(policy.StarterFlags{})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		pinned, added string
		expected      policy.Effect
	}{
		{"read_file", "write_file edit_file", policy.Commit},
		{"read_file write_file edit_file", "zip unzip", policy.Read},
	} {
		server := registry.ServerSnapshot{Server: &registry.Server{Name: "files"}, Listing: new(registry.Listing), Pins: map[pin.Key]pin.Pin{}}
		for i, name := range strings.Fields(c.pinned + " " + c.added) {
			tool := catalogue.Define(pin.Tool, name, rawjson.From(map[string]string{"name": name}))
			server.Listing.Definitions = append(server.Listing.Definitions, tool)
			if i < len(strings.Fields(c.pinned)) {
				server.Pins[tool.Key] = pin.Pin{Key: tool.Key, Pinned: tool.Canonical}
			}
		}
		servers := registry.Assemble([]registry.ServerSnapshot{server}, false, nil).PolicyServers()
		if got := starter.Bind(servers).Tool("read_file").Effect; got != c.expected {
			t.Errorf("with %s pinned and %s withheld, read_file is a %s, expected a %s", c.pinned, c.added, got, c.expected)
		}
	}
}
