package client

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

func FuzzSanitizeLine(f *testing.F) {
	f.Add("\x1b[31mkey=1234567\x1b[0m\a", "1234", "34567")
	f.Add("12\x1b[0m34 and 56\t78\xff", "1234", "56\t78")
	f.Add("121212", "1212", "")
	f.Fuzz(func(t *testing.T, line, one, other string) {
		secrets := collectSecrets(toolserver.Config{ExpandedValues: []string{one, other}})
		got := sanitizeLine(line, secrets)
		if !utf8.ValidString(got) || utf8.RuneCountInString(got) > 500 || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("result = %q", got)
		}
		for _, secret := range secrets {
			for visible := range strings.SplitSeq(got, "[redacted]") {
				if utf8.RuneCountInString(got) < 500 && strings.Contains(visible, secret) {
					t.Fatalf("sanitized line %q contains the secret %q", got, secret)
				}
			}
		}
	})
}

func TestSanitizeLineRedactsOverlappingSecrets(t *testing.T) {
	if got := sanitizeLine("as admin-s3cret-key!", []string{"as admin", "admin-s3cret-key"}); got != "[redacted]!" {
		t.Errorf("result = %q", got)
	}
}

// FuzzConfig checks that validation errors contain no secret, and that a valid entry produces one
// valid HTTP request.
func FuzzConfig(f *testing.F) {
	f.Add(`{name: a, command: npx, args: ["--key=${KEY}", 7], env: {A: "${KEY}"}, cwd: x, prefix: a_}`)
	f.Add(`{name: a, url: "https://u:${KEY}@tools.example:8/${KEY}?k=${KEY}#f", headers: {X-Key: "${KEY}\n"}}`)
	f.Add(`{name: a, url: "http://[::1]/a b", headers: {A: "${LINES}"}}`)
	f.Add(`{name: a, url: "https://a.example", oauth: {client_id: a, client_secret: "${KEY}", issuer: "https://b.example"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := strictdecode.Parse("server.yaml", []byte(text))
		if err != nil || strings.Contains(text, "hunter2") {
			return
		}
		var config toolserver.Config
		file.Decode(&config)
		variables := map[string]string{"KEY": "hunter2", "LINES": "hunter2\nX: y"}
		config.Resolve(file, func(name string) (string, bool) { return variables[name], true })
		err = file.Err()
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Fatalf("unexpected error value: %v", err)
		}
		if err != nil || config.URL == "" {
			return
		}
		server := New(config, Options{}) // New does not connect
		defer server.Close()
		address, _ := toolserver.ParseURL(string(config.URL))
		var headerLines strings.Builder
		header, _ := server.remote.buildHeader(account.ID{Tenant: "a"})
		_ = header.Write(&headerLines)
		head := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a\r\n%s\r\n", address.RequestURI(), &headerLines)
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(head)))
		if err != nil || request.ContentLength != 0 {
			t.Fatalf("parsing request %q: %v", head, err)
		}
		for name, value := range config.Headers {
			if got := request.Header.Values(name); len(got) != 1 || got[0] != string(value) {
				t.Fatalf("request %q: unexpected values of header %s: %q", head, name, got)
			}
		}
	})
}

// FuzzParams checks that a client's parameters reach a server of either era unchanged, except for the
// keys that Sentinel sets.
func FuzzParams(f *testing.F) {
	f.Add(`{"name":"a","arguments":{"n":1e400},"_meta":{"progressToken":"p","x":1}}`, `{"sampling":{},"elicitation":{}}`, true, true)
	f.Add(`{"requestState":"s","inputResponses":{},"_meta":null}`, `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`, false, false)
	server := New(toolserver.Config{Command: "unused"}, Options{})
	f.Cleanup(server.Close)
	f.Fuzz(func(t *testing.T, paramsText, capabilitiesText string, modern, tracked bool) {
		given, _ := rawjson.Parse([]byte(paramsText))
		capabilities, _ := rawjson.Parse([]byte(capabilitiesText))
		c := call{session: &session{server: server}, isModern: modern, tracksProgress: tracked}
		c.request = mcp.Request{Params: given, Client: mcp.Client{Capabilities: capabilities}}
		sent := c.buildParams(rawjson.Int(7))
		meta := sent.Get("_meta")
		if token := meta.Get("progressToken"); token.Exists() != tracked || tracked && token.String() != "7" {
			t.Fatalf("wrong progress token in %s", sent)
		}
		clearPending := meta.Get(mcp.MetaCapabilities)
		if modern && (clearPending.Kind() != '{' || len(clearPending.Without("elicitation", "extensions").Members()) > 0 ||
			len(clearPending.Get("extensions").Without(mcp.AppsExtension).Members()) > 0) {
			t.Fatalf("declared capabilities = %s", clearPending)
		}
		for _, member := range given.Without("_meta").Members() {
			dropped := !modern && (member.Name == "requestState" || member.Name == "inputResponses")
			if got := sent.Get(member.Name); got.Exists() == dropped || !dropped && got.String() != member.Value.String() {
				t.Fatalf("member %q has an unexpected value in %s", member.Name, sent)
			}
		}
	})
}
