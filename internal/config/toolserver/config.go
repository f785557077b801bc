// Package toolserver defines and validates the configuration entry of one MCP tool server.
// It contains only plain data and imports no transport.
package toolserver

import (
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Config describes one tool server. Every formatting verb prints only [Config.String].
type Config struct {
	Name string `key:"name"`

	URL     strictdecode.Secret            `key:"url"`
	Headers map[string]strictdecode.Secret `key:"headers"`
	OAuth   *OAuth                         `key:"oauth"`

	Command string                         `key:"command"`
	Args    []strictdecode.Scalar          `key:"args"`
	Env     map[string]strictdecode.Scalar `key:"env"`
	// MaxProcesses limits the processes of all tenants and users. The default is 64.
	MaxProcesses int64   `key:"max_processes"`
	Cwd          string  `key:"cwd"`
	Sandbox      Sandbox `key:"sandbox"`

	// Prefix is prepended by the gateway to the server's tool and prompt names.
	Prefix        string `key:"prefix"`
	AllowSampling bool   `key:"allow_sampling"`
	AllowRoots    bool   `key:"allow_roots"`
	// Shared makes all tenants use the same process or session.
	Shared bool       `key:"shared"`
	Tools  ToolFilter `key:"tools"`
	// TimeoutSeconds and MaxResultBytes override the global limits, unless they are zero.
	TimeoutSeconds int64 `key:"timeout_seconds"`
	MaxResultBytes int64 `key:"max_result_bytes"`
	Disabled       bool  `key:"disabled"`

	// Dir is the child's working directory, or empty for Sentinel's. Resolve applies Cwd to it.
	Dir string
	// InheritEnv gives the child Sentinel's environment, except SENTINEL_*.
	InheritEnv bool

	// ExpandedValues lists the variable values that Resolve substituted, for log redaction.
	ExpandedValues []string
}

// ToolFilter contains patterns that the gateway matches against unprefixed tool names.
type ToolFilter struct {
	// A nil Include includes every tool; an empty slice includes none.
	Include []string `key:"include"`
	Exclude []string `key:"exclude"`
}

// String returns the display form: a URL's origin, or a command without its
// arguments. Every other part, including the URL path, may contain a secret.
func (c Config) String() string {
	if c.Command != "" {
		return c.Command
	}
	if address, ok := ParseURL(string(c.URL)); ok {
		return address.Scheme + "://" + address.Host
	}
	return "(no valid url)"
}

// Format implements [fmt.Formatter].
func (c Config) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, c.String()) }

// MarshalText implements [encoding.TextMarshaler].
func (c Config) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// Resolve expands ${VAR} through lookup, which is usually [os.LookupEnv], and
// records validation errors on at, the node that c was decoded from.
func (c *Config) Resolve(at strictdecode.Value, lookup func(name string) (string, bool)) {
	e := expander{lookup: lookup}
	if strings.TrimSpace(c.Name) == "" {
		at.At("name").Errorf("a server needs a name")
	}
	if !prefixPattern.MatchString(c.Prefix) {
		at.At("prefix").Errorf("must be at most 64 letters, digits, '_', '-' or '.'")
	}
	for key, limit := range map[string]int64{"timeout_seconds": c.TimeoutSeconds, "max_result_bytes": c.MaxResultBytes} {
		if at.At(key).IsPresent() && (limit < 1 || limit > math.MaxInt32) {
			at.At(key).Errorf("must be from 1 to %d, not %d", math.MaxInt32, limit)
		}
	}
	if include := at.At("tools", "include"); include.IsEmpty() && c.Tools.Include == nil {
		include.Errorf("has no value; write [] to include no tool, or omit the key to include every tool")
	}
	switch {
	case (c.URL == "") == (c.Command == ""):
		at.Errorf("a server needs either url or command, and not both")
	case c.Disabled: // its variables may be unset
	case c.URL != "":
		rejectKeys(at, "command", "args", "env", "cwd", "sandbox", "max_processes")
		c.resolveHTTP(at, &e)
	default:
		rejectKeys(at, "url", "headers", "oauth")
		c.resolveStdio(at, &e)
	}
	c.ExpandedValues = e.values
}

var prefixPattern = lazyregexp.New(`^[A-Za-z0-9_.-]{0,64}$`)

func rejectKeys(at strictdecode.Value, requiredKey string, keys ...string) {
	for _, key := range keys {
		if at.At(key).IsPresent() {
			at.At(key).Errorf("applies only to a server with a %s", requiredKey)
		}
	}
}

func (c *Config) resolveStdio(at strictdecode.Value, e *expander) {
	c.Sandbox.resolvePaths(at.At("sandbox"), e, c.Dir)
	if at.At("max_processes").IsPresent() && c.MaxProcesses < 2 {
		at.At("max_processes").Errorf("must be at least 2, because one process lists the tools")
	}
	expandField(e, at.At("cwd"), &c.Cwd)
	if filepath.IsAbs(c.Cwd) {
		c.Dir = c.Cwd
	} else if c.Cwd != "" {
		c.Dir = filepath.Join(c.Dir, c.Cwd)
	}
	for i := range c.Args {
		expandAccountField(e, at.At("args").Index(i), &c.Args[i])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			at.At("env", name).Errorf("is not a valid name for a variable")
		}
		value := c.Env[name]
		expandAccountField(e, at.At("env", name), &value)
		c.Env[name] = value
	}
}

func (c *Config) resolveHTTP(at strictdecode.Value, e *expander) {
	credentialCount := 0
	if expandField(e, at.At("url"), &c.URL) {
		if address, ok := ParseURL(string(c.URL)); !ok {
			at.At("url").Errorf("must be an http or https URL, such as https://mcp.example/mcp")
		} else if address.User != nil {
			credentialCount++
		}
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		value, location := c.Headers[name], at.At("headers", name)
		expandAccountField(e, location, &value)
		c.Headers[name] = strictdecode.Secret(strings.TrimSpace(string(value)))
		canonical := http.CanonicalHeaderKey(name)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			location.Errorf("is not a valid name for a header")
		case !httpguts.ValidHeaderFieldValue(string(c.Headers[name])):
			location.Errorf("contains a line break or another control character")
		case IsReservedHeader(name):
			location.Errorf("is a header that Sentinel sets; remove it")
		case seen[canonical]:
			location.Errorf("differs only in case from another header")
		case canonical == "Authorization":
			credentialCount++
		}
		seen[canonical] = true
	}
	if c.OAuth != nil {
		credentialCount++
		c.OAuth.resolveFields(at.At("oauth"), e)
		if c.Shared && c.SupportsSignIn() {
			at.At("shared").Errorf("cannot be set on a server to which each account signs in; remove it, or use the client credentials grant")
		}
	}
	if credentialCount > 1 {
		at.Errorf("set only one of oauth, an Authorization header and a user in the url")
	}
}

// IsReservedHeader reports whether Sentinel sets the header name itself.
func IsReservedHeader(name string) bool {
	return reservedHeaders.MatchString(http.CanonicalHeaderKey(name))
}

var reservedHeaders = lazyregexp.New(
	`^(Host|Connection|Upgrade|Expect|Transfer-Encoding|Content-(Type|Length)|Accept(-Encoding)?|Last-Event-Id|` +
		`Mcp-(Protocol-Version|Session-Id|Method|Name|Param-.*))$`)

// ExplainUnknownKey implements [strictdecode.KeyExplainer].
func (*Config) ExplainUnknownKey(key string) string {
	if slices.Contains([]string{"allow_groups", "audit_arguments", "rate_limit"}, key) {
		return "it belongs in a tool's entry in the tool policy"
	}
	return ""
}
