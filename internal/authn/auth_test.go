package authn

import (
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

func FuzzIdentifyAcceptsOnlyIssuedTokens(f *testing.F) {
	const runID = "00112233445566778899aabbccddeeff"
	a := New(Credentials{
		Tokens: map[string]strictdecode.Secret{"acme": "tenant-token"}, Admin: "admin-token", Anonymous: true,
		FindRunOpener: func(string) (Principal, error) { return Principal{Tenant: "acme"}, nil },
	}, keys.Derive("key").RunToken)
	issued := map[string]Principal{
		"tenant-token":             {Role: Tenant, Tenant: "acme"},
		"admin-token":              {Role: Operator},
		a.RunToken(runID, ""):      {Role: Run, Tenant: "acme", RunID: runID},
		a.RunToken(runID, "pro_2"): {Role: Run, Tenant: "acme", RunID: runID, Plan: "pro_2"},
	}
	for token := range issued {
		f.Add(token)
		f.Add(token + "_")
	}
	f.Add("")
	f.Add(strings.Replace(a.RunToken(runID, ""), runID, runID+"-70726f", 1))
	f.Add(runPrefix + runID + "_")
	f.Fuzz(func(t *testing.T, token string) {
		expected, known := issued[strings.TrimLeft(token, " ")]
		if got, err := a.Identify(http.Header{"Authorization": {"Bearer " + token}}); !reflect.DeepEqual(got, expected) || known != (err == nil) {
			t.Fatalf("got %+v, %v; expected %+v", got, err, expected)
		}
	})
}
