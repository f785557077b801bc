package audit_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/rawjson"
)

var redactor = audit.Redactor{Key: keys.Derive("test").Fingerprint}

func TestRedactArgumentsUndeclaredNames(t *testing.T) {
	arguments := rawjson.MustParse(`{"to": "hunter2", "hunter2": {"a": "hunter2"}, "again": "hunter2"}`)
	actual := rawjson.MustParse(string(redactor.RedactArguments(arguments, []string{"to", "again"})))
	if strings.Contains(actual.String(), "hunter2") || len(actual.Members()) != 3 {
		t.Errorf("unexpected redacted arguments: %s", actual)
	}
	if to := actual.Get("to"); to.Get("length").String() != "7" || to.Get("type").String() != `"string"` || to.String() != actual.Get("again").String() {
		t.Errorf("unexpected redacted arguments: %s", actual)
	}
	other := audit.Redactor{Key: keys.Derive("another").Fingerprint}
	if other.RedactName("hunter2") == redactor.RedactName("hunter2") {
		t.Error("a fingerprint must depend on the key")
	}
}

func TestEventSizeLimit(t *testing.T) {
	for _, filler := range []string{"x", "\x01", "é", `"`} {
		long := audit.Text(strings.Repeat(filler, 10_000))
		arguments, declared := rawjson.Object(), []string{}
		for i := range 500 {
			name := fmt.Sprint(strings.Repeat(filler, 30), i)
			arguments, declared = arguments.With(name, rawjson.String(string(long))), append(declared, name)
		}
		event := audit.Event{
			ID: math.MaxInt64, Tenant: strings.Repeat(`"`, 200), User: strings.Repeat(`"`, 255), RunID: run.NewID(), Seq: math.MaxInt64, Parent: 1, At: time.Now(),
			Payload: audit.Encode(&audit.Decided{
				Tool: long, Arguments: redactor.RedactArguments(arguments, declared), Decision: "ALLOW", RuleID: long, Reason: long,
				ApprovalID: run.NewID(), PolicyVersion: math.MaxInt64, Labels: run.Labels(math.MaxUint8).Names(),
			}),
		}
		text := event.AppendJSON(nil)
		if _, err := rawjson.Parse(text); err != nil || len(text) > audit.MaxEventBytes {
			t.Errorf("%q: event size = %d bytes, error = %v; expected valid JSON within MaxEventBytes", filler, len(text), err)
		}
	}
}
