package config

import (
	"os"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/lazyregexp"
)

var fingerprintPattern = lazyregexp.New(`^[0-9a-f]{64}$`)

func (c *Config) loadGateway(l *loader) {
	applyOverrides(l, &c.RunScope, settingNames{key: "run_scope", variable: "SENTINEL_RUN_SCOPE"}, parseString,
		requireOneOf(run.ScopeCredential, run.ScopeTask, run.ScopeSession))
	l.overrideInt(&c.RunIdleSeconds, settingNames{variable: "SENTINEL_RUN_IDLE_SECONDS"}, 1)
	applyOverrides(l, &c.ApprovalWaitSeconds, settingNames{key: "approval_wait_seconds", variable: "SENTINEL_APPROVAL_WAIT_SECONDS"},
		parseInt, requireRange(0, int64(run.ApprovalLifetime.Seconds())))
	for i := range c.Approvers {
		if err := requireOneOf(run.Operator, run.Client, run.Requester)(&c.Approvers[i]); err != nil {
			l.root.At("approvers").Index(i).Errorf("%v", err)
		}
	}
	const maxRetentionDays = 36_500
	applyOverrides(l, &c.RetentionDays, settingNames{variable: "SENTINEL_FORENSIC_RETENTION_DAYS"}, parseInt, requireRange(0, maxRetentionDays))

	applyOverrides(l, &c.CatalogueStrict, settingNames{key: "catalogue_strict", variable: "SENTINEL_CATALOGUE_STRICT"}, parseBool, nil)
	l.overrideInt(&c.CatalogueRecheckSeconds, settingNames{variable: "SENTINEL_CATALOGUE_RECHECK_SECONDS"}, 0)
	at, _ := overrideJSON(l, &c.CatalogueApprovals, settingNames{key: "catalogue_approvals", variable: "SENTINEL_CATALOGUE_APPROVALS"})
	for name, fingerprint := range c.CatalogueApprovals {
		c.CatalogueApprovals[name] = strings.ToLower(fingerprint)
		if !fingerprintPattern.MatchString(c.CatalogueApprovals[name]) {
			at.At(name).Errorf("must be a fingerprint of 64 hex digits, as `sentinel catalogue diff` prints it")
		}
	}
	c.loadStarter(l)
}

func (c *Config) loadStarter(l *loader) {
	for i, path := range c.Starter.Known {
		c.Starter.Known[i] = resolvePath("", path)
		// Without this check, a misspelt directory would only cause calls to always require approval.
		if _, err := os.Stat(c.Starter.Known[i]); err != nil {
			l.errorf("--known: must name an existing directory: %w", err)
		}
	}
}
