package client

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/lazyregexp"
)

var (
	ansiEscape = lazyregexp.New("\x1b\\[[0-9;?]*[A-Za-z]")
	secretName = lazyregexp.New(`(?i)KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH`)
)

// collectSecrets returns the values in a child's arguments and environment that must be redacted from
// logs.
func collectSecrets(c toolserver.Config) (secrets []string) {
	values := slices.Clone(c.ExpandedValues)
	for _, variable := range buildEnvironment(c) {
		name, value, _ := strings.Cut(variable, "=")
		if _, configured := c.Env[name]; configured || secretName.MatchString(name) {
			values = append(values, value)
		}
	}
	for i, arg := range c.Args {
		flag, value, _ := strings.Cut(string(arg), "=")
		if secretName.MatchString(flag) {
			values = append(values, value)
		}
		if i > 0 && strings.HasPrefix(string(c.Args[i-1]), "-") && secretName.MatchString(string(c.Args[i-1])) {
			values = append(values, string(arg))
		}
		if address, err := url.Parse(string(arg)); err == nil && address.Host != "" {
			password, _ := address.User.Password()
			values = append(values, password, address.User.String(), address.RawQuery)
		}
	}
	for _, value := range values {
		for line := range strings.Lines(value) {
			// Short values are skipped, because they would also match ordinary words.
			line = strings.TrimSpace(line)
			if len(line) >= 4 {
				secrets = append(secrets, line)
			}
		}
	}
	return secrets
}

// sanitizeLine truncates line, redacts secrets and removes control characters.
func sanitizeLine(line string, secrets []string) string {
	const maxRunes = 500
	line = stripControlCharacters(line)
	// Secrets may overlap, so all are found before any is replaced.
	isRedacted := make([]bool, len(line))
	for _, secret := range secrets {
		secret = stripControlCharacters(secret)
		for at, marked := 0, 0; at < len(line); at++ {
			if strings.HasPrefix(line[at:], secret) {
				for marked = max(marked, at); marked < at+len(secret); marked++ {
					isRedacted[marked] = true
				}
			}
		}
	}
	var visible []byte
	for i := range len(line) {
		if !isRedacted[i] {
			visible = append(visible, line[i])
		} else if i == 0 || !isRedacted[i-1] {
			visible = append(visible, "[redacted]"...)
		}
	}
	return fmt.Sprintf("%.*s", maxRunes, visible)
}

func stripControlCharacters(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, ansiEscape.ReplaceAllString(text, ""))
}
