package toolserver

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// [Config.Resolve] replaces ${tenant} and ${user} with these placeholders, so that text which only looks
// like a reference is never expanded. They are noncharacters, which Unicode reserves for internal use.
const (
	tenantPlaceholder = "\uFDD0"
	userPlaceholder   = "\uFDD1"
	placeholders      = tenantPlaceholder + userPlaceholder
)

var accountPlaceholders = map[string]string{"tenant": tenantPlaceholder, "user": userPlaceholder}

// HasAccountVariable reports whether text, a value of a resolved [Config], contains ${tenant} or ${user}.
func HasAccountVariable[T ~string](text T) bool {
	return strings.ContainsAny(string(text), placeholders)
}

// HasAccountVariables reports whether the server's headers, args or env contain ${tenant} or ${user}.
func (c Config) HasAccountVariables() bool { return HasAccountVariable(c.joinAccountFields()) }

// ConfusesTenants reports whether users of the same name in two tenants would get the same values.
func (c Config) ConfusesTenants() bool {
	text := c.joinAccountFields()
	return strings.Contains(text, userPlaceholder) && !strings.Contains(text, tenantPlaceholder)
}

// joinAccountFields returns the values that may contain ${tenant} and ${user}, one per line.
func (c Config) joinAccountFields() string {
	var text strings.Builder
	for _, value := range slices.AppendSeq(slices.Clone(c.Args), maps.Values(c.Env)) {
		text.WriteString(string(value) + "\n")
	}
	for _, value := range c.Headers {
		text.WriteString(string(value) + "\n")
	}
	return text.String()
}

// ForAccount returns a copy of c in which ${tenant} and ${user} are replaced with the values for owner.
func (c Config) ForAccount(owner account.ID) Config {
	tenant, user := encodeName(owner.Tenant), encodeName(owner.User)
	if owner.User == "" {
		user = "_tenant-" + tenant // no result of encodeName starts with "_t"
	}
	replacer := strings.NewReplacer(tenantPlaceholder, tenant, userPlaceholder, user)
	c.Args = slices.Clone(c.Args)
	for i, argument := range c.Args {
		c.Args[i] = strictdecode.Scalar(replacer.Replace(string(argument)))
	}
	c.Env, c.Headers = replaceValues(c.Env, replacer), replaceValues(c.Headers, replacer)
	return c
}

func replaceValues[T ~string](values map[string]T, replacer *strings.Replacer) map[string]T {
	replaced := maps.Clone(values)
	for name, value := range values {
		replaced[name] = T(replacer.Replace(string(value)))
	}
	return replaced
}

// maxEncodedBytes lets a tenant, a user and an extension fit in a file name of 255 bytes.
const maxEncodedBytes = 100

var windowsDeviceName = lazyregexp.New(`^(con|prn|aux|nul|com[0-9]|lpt[0-9])(\.|$)`)

// encodeName returns name as one lowercase word that is safe in a header, an argument, a URL and a file
// name. Different names have different results. Each unsafe byte becomes "_" and two hex digits.
func encodeName(name string) string {
	var encoded []byte
	for i, character := range []byte(name) {
		isAlphanumeric := 'a' <= character && character <= 'z' || '0' <= character && character <= '9'
		isInterior := i > 0 && i < len(name)-1
		isSafe := isAlphanumeric || isInterior && (character == '-' || character == '@' || character == '.' && name[i-1] != '.')
		if isSafe && (i > 0 || !windowsDeviceName.MatchString(name)) {
			encoded = append(encoded, character)
		} else {
			encoded = fmt.Appendf(encoded, "_%02x", character)
		}
	}
	if len(encoded) > maxEncodedBytes {
		return fmt.Sprintf("__%x", sha256.Sum256([]byte(name)))
	}
	return string(encoded)
}

// adjacentVariables matches two variables whose separator could also be part of their values.
var adjacentVariables = lazyregexp.New(`[` + placeholders + `][A-Za-z0-9_.@-]*[` + placeholders + `]`)

// expandAccountField is expandField for a field that may contain ${tenant} and ${user}.
func expandAccountField[T ~string](e *expander, at strictdecode.Value, field *T) {
	source := strings.ReplaceAll(string(*field), "$${", "")
	if strings.Contains(source, "${tenant:-") || strings.Contains(source, "${user:-") {
		at.Errorf("${tenant} and ${user} always have a value; remove the default")
	}
	e.allowsAccountVariables = true
	expandField(e, at, field)
	e.allowsAccountVariables = false
	if adjacentVariables.MatchString(string(*field)) {
		at.Errorf("two callers could get the same value, because names can contain the text between ${tenant} and ${user}; separate them with / or +")
	}
}

// readAccountVariable returns the placeholder of the variable name, which is a key of accountPlaceholders.
func (e *expander) readAccountVariable(name string) (string, error) {
	if !e.allowsAccountVariables {
		return "", fmt.Errorf("${%s} is the caller's %s, which is available only in headers, args and env", name, name)
	}
	if _, isSet := e.lookup(name); isSet {
		return "", fmt.Errorf("${%s} is the caller's %s, but an environment variable also has this name; rename or unset that variable", name, name)
	}
	return accountPlaceholders[name], nil
}
