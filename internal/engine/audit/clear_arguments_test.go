package audit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func TestClearArgumentsShareTheSizeOfArguments(t *testing.T) {
	for _, filler := range []string{"x", "\x01", "é", `"`} {
		long := rawjson.String(strings.Repeat(filler, 10_000))
		arguments, names := rawjson.Object(), []string{}
		for i := range 100 {
			names = append(names, fmt.Sprintf("%064d", i))
			arguments = arguments.With(names[i], []rawjson.Value{long, rawjson.Array(long)}[i%2])
		}
		for _, count := range []int{1, 2, audit.MaxClearArguments} {
			var event audit.Decided
			event.SetClearArguments(arguments, names[len(names)-count:])
			size := len(event.ArgumentValues) + len(redactor.Reserve(len(event.ArgumentValues)).RedactArguments(arguments, names))
			values, err := rawjson.Parse(event.ArgumentValues)
			if err != nil || len(values.Members()) != count || len(event.ArgumentValues) > 1025 || size > 1900 {
				t.Errorf("%d names with %q: got %s (%d bytes with the summaries), error %v", count, filler, event.ArgumentValues, size, err)
			}
		}
	}
}

func TestClearArgumentsStayOnOneLine(t *testing.T) {
	var event audit.Decided
	event.SetClearArguments(rawjson.MustParse("{\"to\": [\n\"a\\n\",\n 1.50], \"other\": 1}"), []string{"to", "absent"})
	if actual, expected := string(event.ArgumentValues), `{"to":["a\n",1.50]}`; actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}
