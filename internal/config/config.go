// Package config merges flags, environment variables and the configuration file into one validated
// value. A flag overrides a variable, which overrides the file.
package config

import (
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/database"
	"github.com/sentinel/sentinel/internal/config/envoyservice"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/config/receiver"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Config is a snapshot of all settings, and must not be modified while it is in use. Its paths are
// absolute. A field without a key tag cannot be set in the file.
type Config struct {
	ratelimits.Config
	Proxy        *reverseproxy.Config `key:"proxy"`
	Envoy        *envoyservice.Config `key:"envoy"`
	ServiceToken strictdecode.Secret

	Servers        []toolserver.Config `key:"servers"` // without the disabled ones, after loading
	Policy         string              `key:"policy"`
	TenantPolicies map[string]string   `key:"tenant_policies"`
	Starter        policy.StarterFlags

	Host          string `key:"host"`
	Port          int64  `key:"port"`
	PublicURL     string `key:"public_url"` // without a trailing slash; empty if unset
	MetricsListen string `key:"metrics_listen"`
	TLSCert       string `key:"tls_cert"`
	TLSKey        string `key:"tls_key"`
	Dashboard     bool   `key:"dashboard"`
	LogLevel      string `key:"log_level"`
	LogFormat     string `key:"log_format"`

	APIToken       strictdecode.Secret            `key:"api_token"`
	Tokens         map[string]strictdecode.Secret // by tenant, including APIToken
	AdminToken     strictdecode.Secret
	AllowAnonymous bool
	AllowedHosts   []string
	TrustedProxies authn.Proxies

	Roles authn.RoleGroups `key:"roles"`
	// OperatorJWT replaces AdminToken if SENTINEL_ADMIN_TOKEN is a JWT and app.admin_audience is set.
	OperatorJWT       strictdecode.Secret
	AdminClientSecret strictdecode.Secret

	DataDir       string `key:"data_dir"`
	SecretKey     strictdecode.Secret
	RetentionDays int64

	DatabaseURL          strictdecode.Secret `key:"database_url"`
	Postgres             *database.Postgres  // nil for SQLite
	ShutdownDelaySeconds int64               `key:"shutdown_delay_seconds"`

	RunScope            run.Scope `key:"run_scope"`
	RunIdleSeconds      int64
	Approvers           []run.Approver    `key:"approvers"` // nil for the command's default
	ApprovalWaitSeconds int64             `key:"approval_wait_seconds"`
	Notify              []receiver.Config `key:"notify"`

	CatalogueStrict         bool              `key:"catalogue_strict"`
	CatalogueApprovals      map[string]string `key:"catalogue_approvals"`
	CatalogueRecheckSeconds int64

	Limits
	TenantLimits map[string]TenantLimits `key:"tenant_limits"`

	removedKeys

	// File is the path of the configuration file, or "" if there is none.
	File string
	// Warnings are non-fatal problems for the caller to log.
	Warnings []string

	hasDisabledServer bool
	document          strictdecode.Value // the content of File
}

// ExplainUnknownKey implements [strictdecode.KeyExplainer].
func (*Config) ExplainUnknownKey(key string) string {
	if slices.Contains([]string{"mode", "tools", "resources", "prompts", "known", "intents"}, key) {
		return "it belongs in the tool policy, which is the file that the key policy names"
	}
	return ""
}

// Sources is the input of [Load].
type Sources struct {
	File string // the path from the -c flag
	// Desktop excludes the working directory from the search for a configuration file, because a desktop
	// client chooses that directory.
	Desktop bool
	// ForHooks loads for a coding agent's hooks and sandbox, which run without the variables of tool servers,
	// notifications and PostgreSQL.
	ForHooks bool
	Flags    map[string]string // the flags that were set, by name
	Environ  []string

	Command []string // the stdio server's command line, after --
	Starter policy.StarterFlags
}

// Error is a configuration error, including an error in a file that the configuration references.
type Error struct{ error }

func (e Error) Unwrap() error { return e.error }

// Invalid wraps err in an [Error]. It returns nil if err is nil.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return Error{err}
}

// Load reads and validates the configuration. It returns an [Error] that lists every problem.
func Load(sources Sources) (*Config, error) {
	c, err := loadConfig(sources)
	return c, Invalid(err)
}

func loadConfig(sources Sources) (*Config, error) {
	file, err := findFile(sources)
	if err != nil {
		return nil, err
	} else if file == "" {
		return loadDocument(sources, "", strictdecode.NewEmptyDocument())
	}
	document, err := strictdecode.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return loadDocument(sources, resolvePath("", file), document)
}

// loadDocument returns the configuration of document, which is the content of file, with the overrides of sources.
func loadDocument(sources Sources, file string, document strictdecode.Value) (*Config, error) {
	c := &Config{
		File: file, document: document,
		Host: "127.0.0.1", Port: 8765, Dashboard: true, LogLevel: "INFO", LogFormat: "text",
		RetentionDays: 90, RunScope: run.ScopeCredential, RunIdleSeconds: 3600, ApprovalWaitSeconds: 25,
		CatalogueStrict: true, CatalogueRecheckSeconds: 300, Limits: defaultLimits, Starter: sources.Starter,
	}
	l := newLoader(sources, document)
	l.root.Decode(c)
	c.Warnings = append(c.Warnings, c.ListBurstWarnings()...)
	c.Resolve(l.root, l.getenv)
	c.loadPaths(l)
	c.loadListeners(l)
	c.loadEnvoy(l)
	c.loadGateway(l)
	c.loadCredentials(l)
	c.loadOperators(l)
	c.loadPublicURL(l)
	c.loadReplicas(l)
	if sources.ForHooks {
		c.Servers = nil
	} else {
		c.loadServers(l)
	}
	c.loadReceivers(l)
	c.loadFrontends(l)
	c.loadLimits(l)
	c.checkPublishedSecrets(l)
	c.hideSecretVariables(l)
	c.checkPythonProxySettings(l)
	c.Warnings = append(c.Warnings, l.findUnknownVariables()...)
	return c, l.joinErrors()
}
