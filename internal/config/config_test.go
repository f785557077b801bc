package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/config"
)

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// newSources writes file as the configuration file. Each setting has the form VARIABLE=value or
// --flag=value.
func newSources(t *testing.T, file string, settings ...string) config.Sources {
	t.Helper()
	from := config.Sources{File: writeFile(t, filepath.Join(t.TempDir(), "sentinel.yaml"), "log_format: text\n"+file), Flags: map[string]string{}}
	for _, setting := range settings {
		if flag, ok := strings.CutPrefix(setting, "--"); ok {
			name, value, _ := strings.Cut(flag, "=")
			from.Flags[name] = value
		} else {
			from.Environ = append(from.Environ, setting)
		}
	}
	return from
}

func loadConfig(t *testing.T, from config.Sources) *config.Config {
	t.Helper()
	cfg, err := config.Load(from)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func assertRejected(t *testing.T, from config.Sources, expected string) error {
	t.Helper()
	_, err := config.Load(from)
	if _, invalid := errors.AsType[config.Error](err); !invalid || !strings.Contains(err.Error(), expected) {
		t.Errorf("%v %v: error is %v, expected a config.Error that contains %q", from.Environ, from.Flags, err, expected)
	}
	return err
}

func assertPrintsAs(t *testing.T, got any, expected string) {
	t.Helper()
	if fmt.Sprint(got) != expected {
		t.Errorf("value is %v, expected %s", got, expected)
	}
}

func TestPrecedence(t *testing.T) {
	assertPrintsAs(t, loadConfig(t, newSources(t, "")).Address(), "127.0.0.1:8765")
	assertPrintsAs(t, loadConfig(t, newSources(t, "port: 1", "PORT= ")).Port, "1")
	assertPrintsAs(t, loadConfig(t, newSources(t, "port: 1", "PORT=2")).Port, "2")
	assertPrintsAs(t, loadConfig(t, newSources(t, "port: 1\nhost: a", "PORT=2", "--port=3", "--host=[::1]")).Address(), "[::1]:3")
	assertPrintsAs(t, loadConfig(t, newSources(t, "dashboard: false", "SENTINEL_DASHBOARD=on")).Dashboard, "true")
	assertPrintsAs(t, loadConfig(t, newSources(t, "", "SENTINEL_DASHBOARD=1", "--dashboard=false")).Dashboard, "false")
	assertPrintsAs(t, loadConfig(t, newSources(t, "log_level: error", "--log-level=warning")).Level(), "WARN")
	assertPrintsAs(t, loadConfig(t, newSources(t, "downstream_timeout_seconds: 5")).DownstreamTimeoutSeconds, "5")
	assertPrintsAs(t, loadConfig(t, newSources(t, "downstream_timeout_seconds: 5", "SENTINEL_DOWNSTREAM_TIMEOUT_SECONDS=6")).DownstreamTimeoutSeconds, "6")
	assertPrintsAs(t, string(loadConfig(t, newSources(t, "api_token: one", "SENTINEL_API_TOKEN=two")).Tokens["default"]), "two")

	// A variable replaces the entire map or list.
	cfg := loadConfig(t, newSources(t, "tenant_policies: {a: a.yaml}\nservers: [{name: one, url: 'http://one.test'}]",
		`SENTINEL_TENANT_POLICIES={"b": "b.yaml"}`, `SENTINEL_MCP_SERVERS={"two": "http://two.test"}`))
	assertPrintsAs(t, fmt.Sprint(cfg.Tenants(), len(cfg.Servers), cfg.Servers[0].Name), "[b default] 1two")
}

func TestIntegerVariables(t *testing.T) {
	for variable, setting := range map[string]struct {
		getValue              func(*config.Config) int64
		defaultValue, minimum int
	}{
		"SENTINEL_MAX_BODY_BYTES":             {func(c *config.Config) int64 { return c.MaxBodyBytes }, 4 << 20, 1},
		"SENTINEL_RATE_LIMIT_PER_MINUTE":      {func(c *config.Config) int64 { return c.RatePerMinute }, 600, 0},
		"SENTINEL_MAX_ACTIVE_RUNS":            {func(c *config.Config) int64 { return c.MaxActiveRuns }, 8, 1},
		"SENTINEL_MAX_RETAINED_RUNS":          {func(c *config.Config) int64 { return c.MaxRetainedRuns }, 1000, 1},
		"SENTINEL_MAX_SSE_SUBSCRIBERS":        {func(c *config.Config) int64 { return c.MaxSubscribers }, 100, 1},
		"SENTINEL_MAX_RESULT_BYTES":           {func(c *config.Config) int64 { return c.MaxResultBytes }, 1 << 20, 1},
		"SENTINEL_DOWNSTREAM_TIMEOUT_SECONDS": {func(c *config.Config) int64 { return c.DownstreamTimeoutSeconds }, 30, 1},
		"SENTINEL_RUN_IDLE_SECONDS":           {func(c *config.Config) int64 { return c.RunIdleSeconds }, 3600, 1},
		"SENTINEL_APPROVAL_WAIT_SECONDS":      {func(c *config.Config) int64 { return c.ApprovalWaitSeconds }, 25, 0},
		"SENTINEL_CATALOGUE_RECHECK_SECONDS":  {func(c *config.Config) int64 { return c.CatalogueRecheckSeconds }, 300, 0},
		"SENTINEL_FORENSIC_RETENTION_DAYS":    {func(c *config.Config) int64 { return c.RetentionDays }, 90, 0},
		"PORT":                                {func(c *config.Config) int64 { return c.Port }, 8765, 0},
	} {
		from := newSources(t, "")
		sourcesWith := func(text string) config.Sources {
			from.Environ = []string{variable + "=" + text}
			return from
		}
		for text, expected := range map[string]int{"": setting.defaultValue, " \t": setting.defaultValue, " 17\r": 17, "010": 10, fmt.Sprint(setting.minimum): setting.minimum} {
			cfg := loadConfig(t, sourcesWith(text))
			assertPrintsAs(t, fmt.Sprint(variable, setting.getValue(cfg), cfg.Warnings), fmt.Sprint(variable, expected, []string{}))
		}
		for _, text := range []string{"1.5", "1.0", "1e3", "4MiB", "1_000", "1,000", "0x10", "ten", "٣", `"5"`} {
			_ = assertRejected(t, sourcesWith(text), variable+": must be an integer")
		}
		_ = assertRejected(t, sourcesWith(fmt.Sprint(setting.minimum-1)), variable+": must be at least")
		_ = assertRejected(t, sourcesWith("-99999999999999999999"), variable+": must be at least")
		_ = assertRejected(t, sourcesWith("99999999999999999999"), variable+": must be at most")
	}
}

func TestOtherVariables(t *testing.T) {
	cfg := loadConfig(t, newSources(t, "tenant_limits: {a: {rate_limit_per_minute: 0, max_active_runs: 2}}",
		"SENTINEL_RUN_SCOPE=Task", "SENTINEL_CATALOGUE_STRICT=No", "SENTINEL_ALLOWED_HOSTS=One.Test:8765, [::1], two.test:*,",
		"FORWARDED_ALLOW_IPS=10.0.0.0/8, ::1", `SENTINEL_API_TOKENS={"a": "1"}`, "SENTINEL_API_TOKEN=2", "SENTINEL_ADMIN_TOKEN=3",
		`SENTINEL_CATALOGUE_APPROVALS={"t": "`+strings.Repeat("A", 64)+`"}`, `SENTINEL_MCP_SERVERS=[{"name": "s", "url": "http://s.test"}]`))
	assertPrintsAs(t, []any{cfg.RunScope, cfg.CatalogueStrict, cfg.AllowedHosts, cfg.TrustedProxies, cfg.Tenants(), string(cfg.AdminToken), cfg.Servers[0].Name},
		"[task false [one.test ::1 two.test] [10.0.0.0/8 ::1/128] [a default] 3 s]")
	assertPrintsAs(t, cfg.CatalogueApprovals["t"], strings.Repeat("a", 64))
	assertPrintsAs(t, cfg.GetTenantLimits("a"), "{4194304 0 2 1000 100 1048576 30}")
	assertPrintsAs(t, cfg.GetTenantLimits("default"), "{4194304 600 8 1000 100 1048576 30}")
}

func TestLoadErrorsNameSettingAndOmitSecrets(t *testing.T) {
	const jwt = "app: {redis_url: 'memory://', jwt_secret: hunter2-hunter2-hunter2-hunter2-x, jwt_algorithm_allowlist: [HS256], mcp_audience: x"
	for _, c := range []struct{ file, settings, expected string }{
		{"mcp_scopes: [a]", "", "mcp_scopes: unknown key; a key of this name belongs under app"},
		{"app: {public_url: x}", "", "app.public_url: unknown key; a key of this name belongs at the top level"},
		{"mode: observe", "", "mode: unknown key; it belongs in the tool policy"},
		{"servers: [{name: a, command: a, allow_groups: [dba]}]", "", "allow_groups: unknown key; it belongs in a tool's entry"},
		{"prot: 1", "", `sentinel.yaml:2: prot: unknown key; did you mean "port"`},
		{"dashboard: 'no'", "", "sentinel.yaml:2: dashboard: "},
		{"port: 70000", "PORT=1", "sentinel.yaml:2: port: must be at most 65535"},
		{"host: 'localhost:80'", "", "host: must be an address or a name without a port"},
		{"run_scope: tenant", "", "run_scope: must be one of credential, task, session"},
		{"metrics_listen: 'localhost:http2'", "", "metrics_listen: must be a host and a port"},
		{"tls_cert: c.pem", "", "tls_key: is required"},
		{"policy: ''", "", "policy: is blank"},
		{"policy:", "", "policy: is blank"},
		{"api_token: hunter2 hunter2", "", "api_token: a token must be printable ASCII"},
		{"api_token: [hunter2]", "", "api_token: "},
		{"api_token: \"hunter2", "", "sentinel.yaml"},
		{"api_token: *hunter2", "", "sentinel.yaml"},
		{"tenant_limits: {acme: {max_active_runs: 0}}", `SENTINEL_API_TOKENS={"acme": "1"}`, "tenant_limits.acme.max_active_runs: must be at least 1"},
		{"tenant_limits: {acne: {max_active_runs: 1}}", `SENTINEL_API_TOKENS={"acme": "1"}`, `did you mean "acme"`},
		{"servers: [{name: a, url: 'ftp://u:hunter2@a.test'}]", "", "servers[0].url: "},
		{jwt + "}", "", "would accept no tenant"},
		{jwt + ", allow_any_tenant: true}", "SENTINEL_ALLOW_ANONYMOUS=1", "cannot be combined"},
		{"run_scope: task", "SENTINEL_ALLOW_ANONYMOUS=1", "gets no run token"},
		{"", "SENTINEL_ALLOW_ANONYMOUS=1;SENTINEL_API_TOKEN=hunter2", "cannot be combined"},
		{"", "SENTINEL_ALLOW_ANONYMOUS=maybe", "SENTINEL_ALLOW_ANONYMOUS: must be 1 or 0"},
		{"", "--data-dir=", "--data-dir: is blank"},
		{"", "--log-level=loud", "--log-level: must be one of"},
		{"", "FORWARDED_ALLOW_IPS=proxy.test", `FORWARDED_ALLOW_IPS: "proxy.test" is not an IP address`},
		{"", "SENTINEL_ALLOWED_HOSTS=*", "SENTINEL_ALLOWED_HOSTS: must be host names"},
		{"", "SENTINEL_ALLOWED_HOSTS=https://a.test", "SENTINEL_ALLOWED_HOSTS: must be host names"},
		{"", "SENTINEL_SECRET_KEY=hunter2", "SENTINEL_SECRET_KEY: must be at least 32"},
		{"", "SENTINEL_API_TOKEN=hunter2;SENTINEL_ADMIN_TOKEN=hunter2", "SENTINEL_ADMIN_TOKEN: "},
		{"", `SENTINEL_API_TOKENS={"a": "hunter2", "b": "hunter2"}`, `b: has the same token as the tenant "a"`},
		{"", `SENTINEL_API_TOKENS={"a": "hunter2", "a": "2"}`, "SENTINEL_API_TOKENS:1: a: "},
		{"", `SENTINEL_API_TOKENS={"a": 12345}`, "SENTINEL_API_TOKENS:1: a: "},
		{"", `SENTINEL_API_TOKENS={"a": null}`, "SENTINEL_API_TOKENS:1: a: "},
		{"", `SENTINEL_API_TOKENS={"a": ""}`, "SENTINEL_API_TOKENS:1: a: "},
		{"", `SENTINEL_API_TOKENS={" ": "hunter2"}`, "cannot be blank"},
		{"", `SENTINEL_API_TOKENS={"a": hunter2}`, "SENTINEL_API_TOKENS: line 1: not valid JSON"},
		{"", `SENTINEL_API_TOKENS=["hunter2"]`, "SENTINEL_API_TOKENS"},
		{"", `SENTINEL_API_TOKENS={}`, "must name at least one tenant"},
		{"api_token: x", `SENTINEL_API_TOKENS={"default": "hunter2"}`, "keep one"},
		{"", `SENTINEL_TENANT_POLICIES={"a": ""}`, "must be the path of a policy file"},
		{"", `SENTINEL_MCP_SERVERS="hunter2"`, "SENTINEL_MCP_SERVERS"},
		{"", `SENTINEL_CATALOGUE_APPROVALS={"t": "1"}`, "64 hex digits"},
		{"", "SENTINEL_REDIS_URL=redis://:hunter2@a.test:port", "SENTINEL_REDIS_URL"},
		{"port: -1", "SENTINEL_MAX_ACTIVE_RUNS=0", "at least 0\nSENTINEL_MAX_ACTIVE_RUNS: "}, // both errors are reported
	} {
		if err := assertRejected(t, newSources(t, c.file, strings.Split(c.settings, ";")...), c.expected); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error contains a secret: %v", err)
		}
	}
}

func TestWarnings(t *testing.T) {
	assertPrintsAs(t, loadConfig(t, newSources(t, "", "SENTINEL_MAX_BODY_BYTE=1", "SENTINEL_BLANK=")).Warnings,
		"[SENTINEL_MAX_BODY_BYTE is not a setting, and is ignored; did you mean SENTINEL_MAX_BODY_BYTES?]")
	assertPrintsAs(t, loadConfig(t, newSources(t, "tenant_policies: {a: a.yaml}")).Warnings, "[tenant_policies names a, but no token belongs to that tenant]")
	assertPrintsAs(t, len(loadConfig(t, newSources(t, "", "SENTINEL_ALLOW_ANONYMOUS=1")).Warnings), "0")
	assertPrintsAs(t, len(loadConfig(t, newSources(t, "host: 0.0.0.0", "SENTINEL_ALLOW_ANONYMOUS=1")).Warnings), "1")
}

func TestFilesAndPaths(t *testing.T) {
	workingDir, home := t.TempDir(), t.TempDir()
	t.Chdir(workingDir)
	for _, variable := range []string{"HOME", "USERPROFILE", "AppData", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, home)
	}
	assertPrintsAs(t, loadConfig(t, config.Sources{}).File, "")
	directory, _ := os.UserConfigDir()
	userFile := writeFile(t, filepath.Join(directory, "sentinel", "sentinel.yaml"), "policy: p.yaml\ndata_dir: ~/data\ntenant_policies: {a: ../a.yaml}")
	cfg := loadConfig(t, config.Sources{})
	assertPrintsAs(t, cfg.Policy, filepath.Join(directory, "sentinel", "p.yaml"))
	assertPrintsAs(t, cfg.TenantPolicies["a"], filepath.Join(directory, "a.yaml"))
	assertPrintsAs(t, cfg.DataDir, filepath.Join(home, "data"))
	assertPrintsAs(t, loadConfig(t, config.Sources{Environ: []string{"SENTINEL_POLICY_FILE=p.yaml"}}).Policy, filepath.Join(workingDir, "p.yaml"))

	writeFile(t, "sentinel.json", "\ufeff{\r\n\t\"port\": 1\r\n}\r\n")
	assertPrintsAs(t, loadConfig(t, config.Sources{}).Port, "1")
	assertPrintsAs(t, loadConfig(t, config.Sources{}).DataDir, config.DefaultDataDir())
	assertPrintsAs(t, loadConfig(t, config.Sources{Desktop: true}).File, userFile)
	writeFile(t, "sentinel.yaml", "port: 2")
	_ = assertRejected(t, config.Sources{}, "both sentinel.yaml and sentinel.json exist")
	_ = assertRejected(t, config.Sources{File: "absent.yaml"}, "absent.yaml")
}

func TestEveryVariableIsDocumented(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	manual := read("../../docs/configuration.md")
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") || file == "python.go" {
			continue
		}
		for _, match := range regexp.MustCompile(`"(SENTINEL_[A-Z_]+)"|key:"(\w+)"`).FindAllStringSubmatch(read(file), -1) {
			if name := match[1] + match[2]; !strings.Contains(manual, "`"+name+"`") {
				t.Errorf("docs/configuration.md lacks %s", name)
			}
		}
	}
}

func TestToolServerSecretIsolation(t *testing.T) {
	home := t.TempDir()
	_ = assertRejected(t, newSources(t, fmt.Sprintf("servers: [{name: files, command: sh, cwd: %q}]", home), "SENTINEL_DATA_DIR="+filepath.Join(home, "data")),
		"contains Sentinel's data directory")

	from := newSources(t, "", "PGPASSWORD=hunter2")
	from.Command = []string{"sh"}
	assertPrintsAs(t, len(loadConfig(t, from).Servers[0].Env), "0")
	from.Environ = append(from.Environ, "SENTINEL_DATABASE_URL=postgres://127.0.0.1/sentinel",
		"SENTINEL_SECRET_KEY="+strings.Repeat("k", 32), "SENTINEL_API_TOKEN=agent", "SENTINEL_ADMIN_TOKEN=operator")
	assertPrintsAs(t, loadConfig(t, from).Servers[0].Env, "map[PGPASSWORD:]")
}

func TestLoadUnsearchableConfigDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	setHome := func(home string) {
		for _, variable := range []string{"HOME", "XDG_CONFIG_HOME"} {
			t.Setenv(variable, home)
		}
	}
	setHome(os.DevNull)
	assertPrintsAs(t, loadConfig(t, config.Sources{}).File, "")
	loop := filepath.Join(t.TempDir(), "loop")
	if err := os.Symlink(loop, loop); err != nil {
		t.Skipf("no symbolic links: %v", err)
	}
	setHome(loop)
	_ = assertRejected(t, config.Sources{}, "cannot search for a configuration file: ")
}
