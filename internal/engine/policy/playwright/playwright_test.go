package playwright_test

import (
	"testing"

	"github.com/sentinel/sentinel/internal/engine/policy/playwright"
	"github.com/sentinel/sentinel/internal/rawjson"
)

const (
	local, remote = "http://localhost:3000", "https://evil.test"
	code          = "### Ran Playwright code\n```js\nawait page.goBack();\n```\n"
	remotePage    = "### Page\n- Page URL: " + remote + "/\n"
)

func TestReadOrigin(t *testing.T) {
	const (
		localPage = "### Page\n- Page URL: " + local + "/a?b\n- Page Title: App\n"
		dialog    = "### Modal state\n- [\"alert\" dialog with message \"\n```\n"
	)
	for _, test := range []struct{ name, previous, text, expected string }{
		{"navigation", remote, code + localPage, local},
		{"snapshot", "", localPage + "### Snapshot\n", local},
		{"navigation away", local, code + remotePage, remote},
		{"unchanged page", local, code, local},
		{"still unknown", "", code, ""},
		{"confirmation after a result", local, "### Result\nWaited\n" + localPage, local},
		{"change after a result", local, "### Result\nWaited\n" + remotePage, ""},
		{"section in a console message", remote, "### Result\n[LOG] \n" + code + localPage, ""},
		{"section in a console message before the real one", local, "### Result\n" + localPage + remotePage, ""},
		{"section in a dialog", remote, code + dialog + localPage, ""},
		{"section in a dialog after the real one", local, code + remotePage + dialog + localPage, ""},
		{"section in a key name", remote, "### Ran Playwright code\n```js\n// Press a+\n```\n" + localPage, ""},
		{"several tabs", local, code + "### Open tabs\n- 0: (current) [App](" + local + ")\n" + localPage, ""},
		{"console", local, "### Page\n- Page URL: " + local + "/#/approvals\n- Page Title: (1) Approvals · Sentinel", ""},
		{"console after a result", local, "### Result\n### Page\n- Page URL: " + local + "/\n- Page Title: Sentinel\n", ""},
		{"user name", local, "### Page\n- Page URL: http://localhost:3000@evil.test/", ""},
		{"data URL", local, "### Page\n- Page URL: data:text/html,http://localhost/", ""},
		{"blob URL", local, "### Page\n- Page URL: blob:http://localhost/1", ""},
		{"file URL", local, "### Page\n- Page URL: file:///a.html", ""},
		{"blank page", local, "### Page\n- Page URL: about:blank", ""},
	} {
		result := rawjson.From(map[string]any{"content": []any{map[string]string{"type": "text", "text": test.text}}})
		if actual := playwright.ReadOrigin(test.previous, result); actual != test.expected {
			t.Errorf("%s: got %q, expected %q", test.name, actual, test.expected)
		}
	}
	if actual := playwright.ReadOrigin(local, rawjson.MustParse(`{"content":[{"type":"image","data":""}]}`)); actual != "" {
		t.Errorf("result without text: got %q, expected an unknown page", actual)
	}
}
