package toolserver

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

var testVariables = map[string]string{"KEY": "hunter2", "NESTED": "${KEY}", "BLANK": " ", "LINES": "hunter2\nX: y", "SENTINEL_API_TOKEN": "hunter2"}

func loadConfig(t *testing.T, text string) (Config, error) {
	t.Helper()
	file, err := strictdecode.Parse("server.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	var config Config
	file.Decode(&config)
	config.Resolve(file, func(name string) (string, bool) {
		value, ok := testVariables[name]
		return value, ok
	})
	return config, file.Err()
}

func TestVariableExpansionAndRedaction(t *testing.T) {
	local, err := loadConfig(t, `{name: a, command: npx, args: ["--key=${KEY}", "${NESTED}", "$${KEY}", $KEY, 7], env: {A: "${KEY}", B: true}}`)
	if got := fmt.Sprint(local.Args, local.Env); err != nil || got != "[--key=hunter2 ${KEY} ${KEY} $KEY 7] map[A:hunter2 B:true]" {
		t.Errorf("args and env = %s, error = %v", got, err)
	}
	remote, err := loadConfig(t, `{name: a, url: "https://u:${KEY}@tools.example:8/${KEY}?k=${KEY}", headers: {X-Key: "${KEY}\n"}}`)
	if err != nil || remote.Headers["X-Key"] != "hunter2" || remote.String() != "https://tools.example:8" {
		t.Errorf("config = %v, error = %v", remote, err)
	}
	var log strings.Builder
	both := []Config{local, remote}
	slog.New(slog.NewJSONHandler(&log, nil)).Info("", "one", local, "both", both)
	encoded, _ := json.Marshal(both)
	if all := fmt.Sprintf("%v %+v %#v %s %s", both, &local, remote, encoded, log.String()); strings.Contains(all, "hunter2") {
		t.Errorf("the formatted config contains a secret: %s", all)
	}
}

func TestResolveRejectsInvalidEntry(t *testing.T) {
	const remote = `name: a, url: "https://tools.example", `
	for text, expected := range map[string]string{
		`command: x`:                                                                         "name: a server needs a name",
		`name: a`:                                                                            "either url or command",
		remote + `command: x`:                                                                "not both",
		remote + `args: [x]`:                                                                 "args: applies only to a server with a command",
		`name: a, command: x, headers: {A: b}`:                                               "headers: applies only to a server with a url",
		`name: a, command: x, prefix: "a b"`:                                                 "prefix: must be",
		`name: a, command: x, env: {"A=B": c}`:                                               "not a valid name",
		`name: a, command: x, args: ["${MISSING}"]`:                                          "args[0]: the variable MISSING is not set",
		`name: a, command: x, env: {A: "${BLANK}"}`:                                          "the variable BLANK is not set",
		`name: a, command: x, args: ["${hunter2:?x}"]`:                                       "is written ${NAME}",
		`name: a, url: "tools.example/hunter2"`:                                              "url: must be an http or https URL",
		`name: a, url: "https://u:hunter2@[x"`:                                               "url: must be an http or https URL",
		remote + `headers: {A: "${LINES}"}`:                                                  "line break",
		remote + `headers: {"A b": c}`:                                                       "not a valid name",
		remote + `headers: {mcp-session-id: c}`:                                              "that Sentinel sets",
		remote + `headers: {A: b, a: c}`:                                                     "differs only in case",
		remote + `oauth: {client_id: a, grant: client_credentials}`:                          "client_secret: is required",
		remote + `oauth: {grant: implicit}`:                                                  "grant: must be authorization_code or client_credentials",
		remote + `oauth: {token_url: "https://auth.example"}`:                                "token_url: applies only to",
		remote + `oauth: {redirect_url: "http://a.example:80/"}`:                             "redirect_url: must be an http URL on loopback",
		remote + `oauth: {client_metadata_url: "https://a.example"}`:                         "client_metadata_url: must be an https URL with a path",
		remote + `oauth: {resource: crm}`:                                                    "resource: must be an absolute URI",
		remote + `oauth: {client_id: a}, shared: true`:                                       "shared: cannot be set",
		remote + `headers: {A: "${SENTINEL_API_TOKEN}"}`:                                     "not passed to tool servers",
		remote + `oauth: {client_id: a, client_secret: b, token_url: "http://auth.example"}`: "token_url: must be an https URL",
		remote + `oauth: {client_id: a, client_secret: b}, headers: {authorization: c}`:      "only one of",
	} {
		if _, err := loadConfig(t, "{"+text+"}"); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, expected %q", text, err, expected)
		}
	}
}

// expandSequentially is the reference implementation of expandField, without default values.
func expandSequentially(text string) (expanded string, ok bool) {
	for text != "" {
		switch {
		case strings.HasPrefix(text, "$${"):
			expanded, text = expanded+"${", text[3:]
		case strings.HasPrefix(text, "${"):
			name, rest, closed := strings.Cut(text[2:], "}")
			if !closed || strings.TrimSpace(testVariables[name]) == "" || strings.HasPrefix(name, reservedPrefix) {
				return "", false
			}
			expanded, text = expanded+testVariables[name], rest
		default:
			expanded, text = expanded+text[:1], text[1:]
		}
	}
	return expanded, true
}

func FuzzExpand(f *testing.F) {
	for _, text := range []string{"--key=${KEY}${NESTED}", "$$${KEY}$KEY$", "${BLANK}", "${KEY", "${${KEY}}", "${SENTINEL_API_TOKEN}"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, ":-") {
			t.Skip("expandSequentially has no default values")
		}
		file, _ := strictdecode.Parse("server.yaml", []byte("name: a"))
		e := expander{lookup: func(name string) (string, bool) { return testVariables[name], true }}
		expected, valid := expandSequentially(text)
		if ok := expandField(&e, file, &text); ok != valid || ok != (file.Err() == nil) || ok && text != expected {
			t.Fatalf("got %q, %v; expected %q, %t", text, file.Err(), expected, valid)
		}
	})
}
