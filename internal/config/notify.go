package config

import (
	"slices"

	"github.com/sentinel/sentinel/internal/config/receiver"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// loadReceivers resolves the notify list. Only `sentinel serve` delivers notifications, so a process
// that a coding agent or desktop client starts does not need the receivers' variables.
func (c *Config) loadReceivers(l *loader) {
	for i := range c.Notify {
		entry, at := &c.Notify[i], l.root.At("notify").Index(i)
		if l.Desktop || l.ForHooks {
			at = strictdecode.NewEmptyDocument() // its errors are discarded, and hideSecretVariables still gets the values
		}
		entry.Resolve(at, l.getenv)
		if slices.ContainsFunc(c.Notify[:i], func(earlier receiver.Config) bool { return earlier.URL == entry.URL && earlier.Format == entry.Format }) {
			at.Errorf("has the url and format of an earlier entry; remove one of them")
		}
	}
}

// listReceiverSecrets returns the URL and the secret of each receiver.
func (c *Config) listReceiverSecrets() (secrets []strictdecode.Secret) {
	for _, entry := range c.Notify {
		secrets = append(secrets, entry.URL, entry.Secret)
	}
	return secrets
}
