package config

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/config/database"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// StoreLocation returns the PostgreSQL address without its password, or the data directory for SQLite.
func (c *Config) StoreLocation() string {
	if c.Postgres != nil {
		return c.Postgres.String()
	}
	return c.DataDir
}

// ShutdownDelay returns how long the process keeps serving after its readiness check starts to fail.
func (c *Config) ShutdownDelay() time.Duration {
	return time.Duration(c.ShutdownDelaySeconds) * time.Second
}

func (c *Config) loadReplicas(l *loader) {
	// A loopback listener has no load balancer to drain, and a delay would only slow Ctrl-C.
	if !l.root.At("shutdown_delay_seconds").IsPresent() && c.hasNonLoopbackListener() {
		c.ShutdownDelaySeconds = 5
	}
	applyOverrides(l, &c.ShutdownDelaySeconds, settingNames{key: "shutdown_delay_seconds", variable: "SENTINEL_SHUTDOWN_DELAY_SECONDS"}, parseInt, requireRange(0, 600))

	l.overrideSecret(&c.DatabaseURL, settingNames{key: "database_url", variable: "SENTINEL_DATABASE_URL"}, func(url *strictdecode.Secret) (err error) {
		c.Postgres, err = database.ParsePostgres(*url)
		return err
	})
	if c.Postgres == nil {
		return
	}
	if l.ForHooks {
		l.errorf("database_url: a coding agent's hooks cannot use PostgreSQL, because the agent's environment would need SENTINEL_SECRET_KEY; " +
			"put the hooks' settings in a file without database_url, and run `sentinel install -c FILE`")
		return
	}
	require := func(missing bool, variable, file string) {
		if !missing || l.getenv(variable) != "" { // an invalid value has already been reported
			return
		}
		source, path := "generate one with `openssl rand -hex 32`", filepath.Join(c.DataDir, file)
		if _, err := os.Stat(path); err == nil {
			source = fmt.Sprintf("to keep the value in use with SQLite, set it to the contents of %s", path)
		}
		l.errorf("%s: is required with database_url, because every replica needs the same value; %s", variable, source)
	}
	require(c.SecretKey == "", "SENTINEL_SECRET_KEY", "secret.key")
	if !l.Desktop { // `sentinel stdio` takes no tokens
		require(c.AdminToken == "", "SENTINEL_ADMIN_TOKEN", "admin.token")
		require(!c.HasAgentCredential() && !c.AllowAnonymous, "SENTINEL_API_TOKEN", "agent.token")
	}
}

func (c *Config) hasNonLoopbackListener() bool {
	hosts := []string{c.Host}
	if c.Proxy != nil {
		host, _, _ := net.SplitHostPort(c.Proxy.Listen)
		hosts = append(hosts, host)
	}
	if c.Envoy != nil {
		hosts = append(hosts, c.Envoy.GetHost())
	}
	return slices.ContainsFunc(hosts, func(host string) bool { return !isLoopbackHost(host) })
}

func isLoopbackHost(host string) bool {
	address, _ := netip.ParseAddr(host) // the zero Addr of a host name is not loopback
	return address.IsLoopback() || host == "localhost"
}
