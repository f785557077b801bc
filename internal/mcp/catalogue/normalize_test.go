package catalogue_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func TestOnlySignificantOrderChangesDefinition(t *testing.T) {
	const names, schemas = `"a","b"`, `{"type":"null"},{"type":"string"}`
	for _, test := range []struct {
		schema, items   string
		expectedToMatch bool
	}{
		{`{"required":[%s]}`, names, true},
		{`{"properties":{"default":{"enum":[%s]}}}`, names, true},
		{`{"$defs":{"x":{"items":{"type":[%s]}}}}`, `"null","string"`, true},
		{`{"dependentRequired":{"x":[%s]}}`, names, true},
		{`{"prefixItems":[{"anyOf":[%s]}]}`, schemas, true},
		{`{"oneOf":[{"required":[%s]}]}`, names, true},
		{`{"prefixItems":[%s]}`, schemas, false},
		{`{"items":[%s]}`, schemas, false},
		{`{"default":{"required":[%s]}}`, names, false},
		{`{"enum":[[%s]]}`, names, false},
		{`{"anyOf":[%s],"not":{"$ref":"#/anyOf/0"}}`, schemas, false},
	} {
		defineTool := func(items string) catalogue.Definition {
			return catalogue.Define(pin.Tool, "t", rawjson.MustParse(`{"inputSchema":`+fmt.Sprintf(test.schema, items)+`}`))
		}
		first, second, _ := strings.Cut(test.items, ",")
		original, reordered := defineTool(test.items), defineTool(second+","+first)
		if matches := original.Canonical == reordered.Canonical; matches != test.expectedToMatch {
			t.Errorf("%s: normal forms match = %t, expected %t", test.schema, matches, test.expectedToMatch)
		}
		format1Pin := string(reordered.Raw.Canonical())
		if pin.Normalize(format1Pin) != reordered.Canonical || !reordered.HasFingerprint(pin.Fingerprint(format1Pin)) {
			t.Errorf("%s: a pin or fingerprint in the server's order does not match", test.schema)
		}
	}
}

func TestSupersededDefinitionsAreTrustedAndBounded(t *testing.T) {
	var pin pin.Pin
	for version := range 10 {
		pin = pin.Approve(fmt.Sprint(version))
	}
	for version, expected := range map[string]bool{"0": false, "1": true, "9": true, "10": false} {
		if trusted := pin.Trusts(version); trusted != expected {
			t.Errorf("Trusts(%s) = %t, expected %t", version, trusted, expected)
		}
	}
}
