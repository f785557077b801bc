package strictdecode_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/tailscale/hujson"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// FuzzCommentedJSON checks that JSON with comments and trailing commas has the values that hujson gives it.
func FuzzCommentedJSON(f *testing.F) {
	for _, seed := range []string{"{\"a\": [1, /* , */ 2,], // b\n \"c//\": \"\\\"/*\",}", "/**/[/*/*/]//\n", "[1/**/,/**/]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		root, err := strictdecode.ParseCommentedJSON("a", bytes.Clone(text))
		standard, standardErr := hujson.Standardize(bytes.Clone(text))
		if standardErr != nil || !isPlainText(text) || bytes.ContainsRune(text, 0) {
			return
		}
		expected, expectedErr := strictdecode.ParseJSON("a", standard)
		if (err == nil) != (expectedErr == nil) || err == nil && !reflect.DeepEqual(toGeneric(root), toGeneric(expected)) {
			t.Errorf("got %s with error %v, expected %s with error %v", root.JSON(), err, standard, expectedErr)
		}
	})
}
