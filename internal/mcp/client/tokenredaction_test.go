package client

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/oauth"
)

func TestRedactTokens(t *testing.T) {
	var redactor tokenRedactor
	redactor.add(oauth.Token{Value: "previous0token"})
	redactor.add(oauth.Token{Value: "abc/DEF+ghijkl=="})
	for text, expected := range map[string]string{
		`"Bearer abc/DEF+ghijkl=="`:              `"Bearer [redacted]"`,
		`"abc\/DEF\u002Bghijkl\u003d\u003d"`:     `"[redacted]"`,
		`"{\"t\":\"abc\\/DEF\\u002bghijkl==\"}"`: `"{\"t\":\"[redacted]\"}"`,
		`"?t=abc%2FDEF%2Bghijkl%3D%3D&u=1"`:      `"?t=[redacted]&u=1"`,
		`{"xprevious0tokenx":1}`:                 `{"x[redacted]x":1}`,
		`"abc DEF ghijkl"`:                       `"abc DEF ghijkl"`,
	} {
		if actual := string(redactor.redactTokens([]byte(text))); actual != expected {
			t.Errorf("redacting %s: got %s, expected %s", text, actual, expected)
		}
	}
}

func TestRedactTokensInBase64(t *testing.T) {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/"
	line := regexp.MustCompile(`.{64}`)
	formats := map[string]func(encoded string) string{
		"standard":        func(encoded string) string { return encoded },
		"URL-safe":        strings.NewReplacer("+", "-", "/", "_").Replace,
		"JSON-escaped":    strings.NewReplacer("+", `\u002B`, "/", `\/`).Replace,
		"percent-encoded": url.QueryEscape,
		"wrapped":         func(encoded string) string { return line.ReplaceAllString(encoded, `$0\r\n`) },
	}
	random := rand.New(rand.NewPCG(1, 0))
	for range 100 {
		token := make([]byte, minRedactedTokenBytes+random.IntN(200))
		for i := range token {
			token[i] = alphabet[random.IntN(len(alphabet))]
		}
		var redactor tokenRedactor
		redactor.add(oauth.Token{Value: string(token)})
		prefix, suffix := strings.Repeat("p", random.IntN(70)), strings.Repeat("s", random.IntN(4))
		for name, format := range formats {
			message := `"` + format(base64.StdEncoding.EncodeToString([]byte(prefix+string(token)+suffix))) + `"`
			var text string
			if err := json.Unmarshal(redactor.redactTokens([]byte(message)), &text); err != nil {
				t.Fatalf("%s: redacting %s gave invalid JSON: %v", name, message, err)
			}
			text, _ = url.PathUnescape(strings.NewReplacer("-", "+", "_", "/").Replace(text)) // an error fails the decoding
			decoded, err := base64.StdEncoding.DecodeString(text)
			// The first and last byte of the token share a character with the adjacent data.
			expected := regexp.MustCompile(`(?s)^` + prefix + `.\*{6,}.` + suffix + `$`)
			if err != nil || !expected.Match(decoded) || bytes.Contains(decoded, token[1:5]) {
				t.Fatalf("%s: redacting %s: decoded %q (error %v), expected asterisks in place of the token", name, message, decoded, err)
			}
		}
	}
}
