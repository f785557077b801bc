// Package receiver declares the entries of the configuration's notify list.
package receiver

import (
	"encoding/base64"
	"errors"
	"strings"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Format is the format of a notification's body.
type Format string

// The formats.
const (
	Webhook Format = "webhook"
	Slack   Format = "slack"
)

// The Standard Webhooks specification defines these properties of a symmetric secret.
const (
	secretPrefix = "whsec_"
	minKeyBytes  = 24
	maxKeyBytes  = 64
)

// Config is one receiver of notifications. Its URL is a secret, since Slack's contains the credential.
type Config struct {
	URL    strictdecode.Secret `key:"url"`
	Secret strictdecode.Secret `key:"secret"`
	Format Format              `key:"format"`
}

// Resolve expands the variables in c, sets its defaults, and records its errors on at.
func (c *Config) Resolve(at strictdecode.Value, getenv func(name string) string) {
	strictdecode.ExpandField(at.At("url"), &c.URL, getenv)
	strictdecode.ExpandField(at.At("secret"), &c.Secret, getenv)
	c.URL, c.Secret = strictdecode.Secret(strings.TrimSpace(string(c.URL))), strictdecode.Secret(strings.TrimSpace(string(c.Secret)))
	if !at.At("format").IsPresent() {
		c.Format = Webhook
	}
	if c.Format != Webhook && c.Format != Slack {
		at.At("format").Errorf("must be %s or %s", Webhook, Slack)
	}
	if _, isValid := toolserver.ParseURL(string(c.URL)); !isValid {
		at.At("url").Errorf("must be an http or https URL")
	} else if c.Format == Slack && !toolserver.IsSecureURL(string(c.URL), true) {
		at.At("url").Errorf("must use https with format: slack, because the URL is the credential")
	}
	if c.Format == Slack && c.Secret == "" {
		return
	}
	if _, err := c.DecodeKey(); err != nil {
		at.At("secret").Errorf("%v", err)
	}
}

// DecodeKey returns the signing key that c.Secret encodes.
func (c Config) DecodeKey() ([]byte, error) {
	encoded, hasPrefix := strings.CutPrefix(string(c.Secret), secretPrefix)
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if !hasPrefix || err != nil || len(key) < minKeyBytes || len(key) > maxKeyBytes {
		return nil, errors.New("must be whsec_ followed by 24 to 64 random bytes in base64; generate one with `echo whsec_$(openssl rand -base64 32)`")
	}
	return key, nil
}
