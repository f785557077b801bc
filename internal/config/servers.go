package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// ErrNoServer is returned by a command that requires a tool server when none is configured.
var ErrNoServer = Invalid(errors.New("no tool server is configured; pass its command after --, or specify a configuration file with -c"))

func (c *Config) loadServers(l *loader) {
	at, directory := l.root.At("servers"), c.getBaseDirectory()
	location := at.Index
	if document, isSet := l.parseJSONVariable("SENTINEL_MCP_SERVERS"); isSet {
		c.Servers, directory, location = nil, "", document.Index
		if document.Kind() != strictdecode.Mapping {
			document.Decode(&c.Servers)
		}
		for name, url := range document.Members() {
			c.Servers = append(c.Servers, toolserver.Config{Name: name})
			url.Decode(&c.Servers[len(c.Servers)-1].URL)
			location = func(i int) strictdecode.Value { return document.At(c.Servers[i].Name) }
		}
	}
	lookup := func(name string) (string, bool) {
		value, isSet := l.env[name]
		return value, isSet
	}
	for i := range c.Servers {
		server := &c.Servers[i]
		server.Dir = directory
		server.Resolve(location(i), lookup)
		if !server.Disabled {
			checkSandbox(server, location(i).At("sandbox"))
			c.checkAccountVariables(l, *server, location(i))
		}
		if err := CheckServerName(server.Name, c.Servers[:i]); err != nil {
			location(i).At("name").Errorf("%v", err)
		}
	}
	if len(l.Command) > 0 {
		c.loadCommand(l)
	} else if _, given := l.Flags["name"]; given {
		l.errorf("--name: requires a server command after --")
	}
	entryCount := len(c.Servers)
	c.Servers = slices.DeleteFunc(c.Servers, func(server toolserver.Config) bool { return server.Disabled })
	c.hasDisabledServer = len(c.Servers) < entryCount
	for _, server := range c.Servers {
		c.checkExposure(l, server)
	}
}

// HasServerEntries reports whether the configuration has a tool server, even a disabled one.
func (c *Config) HasServerEntries() bool { return len(c.Servers) > 0 || c.hasDisabledServer }

// GetServerLimits returns the global limits with the overrides of server applied.
func (c *Config) GetServerLimits(server toolserver.Config) Limits {
	limits := c.Limits
	limits.DownstreamTimeoutSeconds = cmp.Or(server.TimeoutSeconds, limits.DownstreamTimeoutSeconds)
	limits.MaxResultBytes = cmp.Or(server.MaxResultBytes, limits.MaxResultBytes)
	return limits
}

// CheckServerName returns an error if name contains a control character or is used by a server in
// earlier.
func CheckServerName(name string, earlier []toolserver.Config) error {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("must not contain control characters")
	}
	if name != "" && slices.ContainsFunc(earlier, func(other toolserver.Config) bool { return other.Name == name }) {
		return errors.New("another server has this name; pins are stored by name, so each server needs a unique name")
	}
	return nil
}

// loadCommand adds the server that follows -- on the command line.
func (c *Config) loadCommand(l *loader) {
	server := toolserver.Config{Name: cmp.Or(l.Flags["name"], deriveServerName(l.Command)), Command: l.Command[0], InheritEnv: true}
	if c.DatabaseURL != "" && l.env["PGPASSWORD"] != "" { // the password belongs to Sentinel's database
		server.Env = map[string]strictdecode.Scalar{"PGPASSWORD": ""}
	}
	for _, argument := range l.Command[1:] {
		server.Args = append(server.Args, strictdecode.Scalar(argument))
	}
	if _, err := exec.LookPath(server.Command); err != nil {
		l.errorf("the command after -- cannot be run: %w", err)
	}
	if err := CheckServerName(server.Name, c.Servers); err != nil {
		l.errorf("--name: %w", err)
	}
	c.Servers = append(c.Servers, server)
}

var launchers = []string{"npx", "bunx", "pnpx", "uvx", "node", "python", "python3"}

// deriveServerName derives a server name from command: the executable or a launcher's package, plus a hash.
// The arguments appear only in the hash, because the name is logged and arguments may contain secrets.
func deriveServerName(command []string) string {
	name := filepath.Base(command[0])
	if slices.Contains(launchers, name) {
		rest := command[1:]
		if len(rest) > 0 && slices.Contains([]string{"-y", "--yes", "-m"}, rest[0]) {
			rest = rest[1:]
		}
		if len(rest) > 0 && !strings.HasPrefix(rest[0], "-") && !strings.Contains(rest[0], ":") {
			name = filepath.Base(rest[0])
		}
	}
	sum := sha256.Sum256([]byte(strings.Join(command, "\x00")))
	return fmt.Sprintf("%s-%x", name, sum[:4])
}

// DirectoryArgs returns the absolute paths of the directories in a stdio server's arguments.
func DirectoryArgs(server toolserver.Config) []string {
	var directories []string
	for _, argument := range server.Args {
		path := string(argument)
		if strings.HasPrefix(path, "-") {
			_, path, _ = strings.Cut(path, "=")
		}
		path = resolvePath(server.Dir, path)
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			directories = append(directories, path)
		}
	}
	return directories
}
