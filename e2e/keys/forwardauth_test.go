package keys_test

import (
	"strings"
	"testing"
)

func TestPathKeyUnderForwardAuth(t *testing.T) {
	server := newTestEnv(t, "forward_auth: {paths: ['/orgs/{org}/', '/orgs/by-name/{org}']}\npolicies:\n"+formatPolicy("path", oncePerDay+`key: "path:org"`)).Serve()
	for _, test := range []struct {
		suffix   string
		headers  []string
		expected int
	}{
		{"", []string{"X-Forwarded-Uri", "/orgs/acme/a?page=%"}, 200},
		{"", []string{"X-Original-URI", "/ORGS/%41cme"}, 429},
		{"/orgs/acme/b", nil, 429},
		{"", []string{"X-Forwarded-Uri", "/orgs/by-name/acme"}, 429},
		{"", []string{"X-Forwarded-Uri", "/orgs/globex/a"}, 200},
		{"", []string{"X-Original-URI", "/orgs/acme/a", "X-Forwarded-Uri", "/orgs/initech/a"}, 400},
		{"", []string{"X-Original-URI", "/orgs/acme/a", "X-Forwarded-Uri", "/other"}, 429},
		{"", []string{"X-Forwarded-Uri", "/orgs/initech/../acme/a"}, 400},
		{"?deny_status=403", []string{"X-Original-URI", "/orgs/initech/../acme/a"}, 403},
		{"", []string{"X-Forwarded-Uri", "*"}, 400},
		{"", []string{"X-Forwarded-Uri", "/orgs/" + strings.Repeat("a", 9000)}, 414},
		{"", []string{"X-Forwarded-Uri", "/unmatched"}, 200},
		{"", []string{"X-Forwarded-Uri", "/other"}, 429},
		{"", nil, 500},
	} {
		assertStatus(t, test.suffix+" "+strings.Join(test.headers, " "), server.Do("GET", "/v1/auth/path"+test.suffix, "", "", test.headers...), test.expected)
	}
	server.WaitForOutput("X-Forwarded-Uri")
}
