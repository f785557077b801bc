package setup_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/cli/setup"
)

func TestConvertOAuthSettings(t *testing.T) {
	for settings, expected := range map[string]string{
		`"oauth": {"clientId": "id", "callbackPort": 8080, "scopes": "a b"}`:                                      `client_id: "id" redirect_url: "http://localhost:8080/callback" scopes: ["a", "b"]`,
		`"oauth": {"clientId": "id", "clientSecret": "s", "redirectUri": "http://localhost:7777/oauth/callback"}`: `client_id: "id" client_secret: "s" redirect_url: "http://localhost:7777/oauth/callback"`,
		`"auth": {"CLIENT_ID": "id", "scopes": ["a"]}`:                                                            `client_id: "id" scopes: ["a"]`,
	} {
		directory := t.TempDir()
		output := filepath.Join(directory, "sentinel.yaml")
		from := writeFile(t, filepath.Join(directory, "mcp.json"), `{"mcpServers": {"crm": {"url": "https://crm.example/mcp", `+settings+`}}}`)
		if _, err := setup.Write(setup.Options{File: output, From: from}); err != nil {
			t.Fatal(err)
		}
		content, _ := os.ReadFile(output)
		if actual := strings.Join(strings.Fields(string(content)), " "); !strings.Contains(actual, "oauth: grant: authorization_code "+expected) {
			t.Errorf("converting %s: got %s, expected it to contain %s", settings, actual, expected)
		}
	}
}
