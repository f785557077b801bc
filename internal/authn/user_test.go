package authn

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestReadUserAndGroups(t *testing.T) {
	for _, test := range []struct {
		userClaim, groupsClaim, payload string
		expectedUser                    string // empty if the token is rejected
		expectedGroups                  []string
	}{
		{"oid", "groups", `"oid":"5f","groups":["b","a","b"]`, "5f", []string{"a", "b"}},
		{"oid", "groups", `"oid":"5f","_claim_names":{"groups":"src1"}`, "5f", nil},
		{"sub", "groups", `"sub":"alice","groups":"Site Admins"`, "alice", []string{"Site Admins"}},
		{"sub", "groups", `"sub":42,"groups":[]`, "42", []string{}},
		{"sub", "groups", `"sub":"alice","groups":["a",{"name":"b"}]`, "alice", nil},
		{"sub", "resource_access.my.app.roles", `"sub":"alice","resource_access":{"my.app":{"roles":["dba"]}}`, "alice", []string{"dba"}},
		{"sub", "https://corp.example/roles", `"sub":"auth0|1","https://corp.example/roles":["dba"]`, "auth0|1", []string{"dba"}},
		{"emails", "", `"emails":["a@corp.example"],"groups":["dba"]`, "a@corp.example", nil},
		{"email", "", `"email":"a@corp.example","email_verified":true`, "a@corp.example", nil},
		{"email", "", `"email":"a@corp.example","email_verified":false`, "", nil},
		{"email", "", `"email":"a@corp.example","email_verified":"false"`, "", nil},
		{"email", "", `"email":"a@corp.example","email_verified":{}`, "a@corp.example", nil},
		{"sub", "", `"sub":null`, "", nil},
		{"sub", "", `"sub":""`, "", nil},
		{"sub", "", `"sub":["a","b"]`, "", nil},
		{"sub", "", `"sub":"a\u001fb"`, "", nil},
		{"sub", "", `"sub":"a\ud800"`, "", nil},
		{"sub", "", `"sub":"` + strings.Repeat("a", 256) + `"`, "", nil},
	} {
		decoder := json.NewDecoder(strings.NewReader(`{"org":"acme",` + test.payload + `}`))
		decoder.UseNumber()
		var claims map[string]any
		if err := decoder.Decode(&claims); err != nil {
			t.Fatal(err)
		}
		options := JWTOptions{TenantClaim: "org", UserClaim: test.userClaim, GroupsClaim: test.groupsClaim, KeepsClaims: true}
		actual, err := options.readUserClaims(claims)
		if (err != nil) != (test.expectedUser == "") || actual.User != test.expectedUser || !reflect.DeepEqual(actual.Groups, test.expectedGroups) {
			t.Errorf("%s: got %q, %#v, %v; expected %q, %#v", test.payload, actual.User, actual.Groups, err, test.expectedUser, test.expectedGroups)
		}
	}
}
