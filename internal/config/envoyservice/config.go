// Package envoyservice declares and validates the `envoy` section of the configuration file.
package envoyservice

import (
	"cmp"
	"net"
	"strconv"

	"golang.org/x/net/http/httpguts"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

const defaultListen = "127.0.0.1:8081"

// Config is the `envoy` section of a file.
type Config struct {
	Listen          string `key:"listen"`
	ConfigDirectory string `key:"config_directory"`
	MergeDomains    bool   `key:"merge_domains"`

	TLSCert   string `key:"tls_cert"`
	TLSKey    string `key:"tls_key"`
	ClientCA  string `key:"client_ca"`
	ClientSAN string `key:"client_san"`

	ShadowMode     bool `key:"shadow_mode"`
	QuotaMode      bool `key:"quota_mode"`
	CalendarMonths bool `key:"calendar_months"`

	ResponseHeaders bool        `key:"response_headers"`
	RequestHeaders  bool        `key:"request_headers"`
	PerUnitHeaders  bool        `key:"per_unit_headers"`
	HeaderNames     HeaderNames `key:"header_names"`
	DynamicMetadata bool        `key:"dynamic_metadata"`
}

// HeaderNames are the names of the headers that response_headers and request_headers enable.
type HeaderNames struct {
	Limit     string `key:"limit"`
	Remaining string `key:"remaining"`
	Reset     string `key:"reset"`
}

// Resolve sets the defaults of c, and records its validation errors on at, the node that c was decoded
// from.
func (c *Config) Resolve(at strictdecode.Value) {
	c.Listen = cmp.Or(c.Listen, defaultListen)
	_, port, _ := net.SplitHostPort(c.Listen)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		at.At("listen").Errorf("must be a host and port, such as %s", defaultListen)
	}
	if c.ConfigDirectory == "" {
		at.At("config_directory").Errorf("is required; name the directory of the domains' YAML files")
	}
	c.checkTLS(at)
	resolveHeaderName(at.At("header_names", "limit"), &c.HeaderNames.Limit, "RateLimit-Limit")
	resolveHeaderName(at.At("header_names", "remaining"), &c.HeaderNames.Remaining, "RateLimit-Remaining")
	resolveHeaderName(at.At("header_names", "reset"), &c.HeaderNames.Reset, "RateLimit-Reset")
}

func (c *Config) checkTLS(at strictdecode.Value) {
	values := map[string]string{"tls_cert": c.TLSCert, "tls_key": c.TLSKey, "client_ca": c.ClientCA, "client_san": c.ClientSAN}
	for key, requiredKey := range map[string]string{"tls_cert": "tls_key", "tls_key": "tls_cert", "client_ca": "tls_cert", "client_san": "client_ca"} {
		switch setting := at.At(key); {
		case values[key] == "" && (setting.IsPresent() || setting.IsEmpty()):
			// A value that a template left blank must not disable TLS or client authentication.
			setting.Errorf("is blank; set a value, or omit the setting")
		case values[key] != "" && values[requiredKey] == "":
			setting.Errorf("requires envoy.%s", requiredKey)
		}
	}
}

func resolveHeaderName(at strictdecode.Value, name *string, defaultName string) {
	*name = cmp.Or(*name, defaultName)
	if !httpguts.ValidHeaderFieldName(*name) {
		at.Errorf("must be a header name, such as %s", defaultName)
	}
}

// GetHost returns the host of c.Listen.
func (c *Config) GetHost() string {
	host, _, _ := net.SplitHostPort(c.Listen)
	return host
}
