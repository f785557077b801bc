package setup

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// addServer converts entry, or adds a note with the reason for skipping it. workspace is the directory
// of the entry's project, or "".
func (c *clientFile) addServer(name string, entry strictdecode.Value, workspace string) {
	t := translator{file: c, workspace: workspace, forwarded: maps.Clone(c.forwarded)}
	server, err := c.convertEntry(name, entry, &t)
	if err != nil {
		c.addNote(name, "skipped, because "+err.Error())
		return
	}
	if t.hasEscapedLiteral {
		c.addNote(name, "a ${…} that is not a client variable is escaped as $${…}. To reference an environment variable, write ${NAME}")
	}
	if entry.At("envFile").IsPresent() {
		c.addNote(name, "its envFile is not read; put those variables under env")
	}
	if entry.At("headersHelper").IsPresent() {
		c.addNote(name, "its authentication settings are not converted; set headers or oauth, or keep the server in the client's file")
	}
	if server.OAuth != nil {
		c.addNote(name, "the client's sign-in is not copied; run `sentinel login` for this server")
	}
	if slices.ContainsFunc(c.servers, func(other toolserver.Config) bool { return identifyProgram(other) == identifyProgram(server) }) {
		server.Prefix = fmt.Sprintf("%.32s_", sanitizeName(name))
		c.addNote(name, "it appears to run the same program as another server, so its tools have the prefix "+server.Prefix)
	}
	c.servers, c.forwarded = append(c.servers, server), t.forwarded
}

// convertEntry returns the server that entry describes. It ignores unknown keys, because clients add
// new keys often.
func (c *clientFile) convertEntry(name string, entry strictdecode.Value, t *translator) (toolserver.Config, error) {
	if entry.Kind() != strictdecode.Mapping {
		return toolserver.Config{}, errors.New("it is not an object")
	}
	if c.isDisabled(name, entry) {
		return toolserver.Config{}, errors.New("it is disabled")
	}
	server, transport := readEntry(name, entry)
	switch {
	case c.kind == zed && server.Command == "" && server.URL == "":
		return server, errors.New("a Zed extension provides it, and the file has no command for it")
	case isSentinel(server):
		return server, errors.New("it is Sentinel")
	case server.URL != "" && usesSSE(server, transport):
		return server, errors.New("it uses HTTP+SSE, which Sentinel does not support; most such servers also have a Streamable HTTP endpoint, often /mcp")
	}
	t.translateServer(&server)
	if server.SupportsSignIn() {
		server.OAuth = t.readOAuth(entry)
	}
	command, isExpanded := t.expandCommand(server.Command)
	server.Command = command
	if !isExpanded {
		return server, errors.New("its command has a variable that is not set; set it, and run init again")
	}
	if c.kind == codex {
		t.addCodexVariables(&server, entry)
	}
	c.setWorkingDirectory(&server, t.workspace)
	c.copyToolFilters(&server, entry)
	if err := validateServer(server); err != nil {
		return server, errors.New("it is not valid: " + strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return server, nil
}

func usesSSE(server toolserver.Config, transport string) bool {
	if transport == "" || transport == "remote" { // the client would try both transports
		return strings.HasSuffix(strings.TrimSuffix(parseServerURL(server).Path, "/"), "/sse")
	}
	return transport == "sse"
}

// setWorkingDirectory makes a stdio server start in workspace. If workspace is "", relative paths
// resolve against the working directory of `sentinel init`.
func (c *clientFile) setWorkingDirectory(server *toolserver.Config, workspace string) {
	if workspace == "" && hasRelativePath(*server) {
		workspace = c.workingDir
	}
	isAnchored := filepath.IsAbs(server.Cwd) || strings.HasPrefix(server.Cwd, "${")
	if server.Command != "" && workspace != "" && workspace != c.outputDir && !isAnchored {
		server.Cwd = filepath.Join(escapeLiteral(workspace), server.Cwd)
	}
}

func hasRelativePath(server toolserver.Config) bool {
	isRelative := func(argument strictdecode.Scalar) bool {
		_, err := os.Lstat(string(argument))
		return strings.HasPrefix(string(argument), ".") || err == nil && !filepath.IsAbs(string(argument))
	}
	isRelativeCommand := strings.ContainsAny(server.Command, `/\`) && !filepath.IsAbs(server.Command)
	return server.Cwd != "" || isRelativeCommand || slices.ContainsFunc(server.Args, isRelative)
}

func readEntry(name string, entry strictdecode.Value) (server toolserver.Config, transport string) {
	server.Name = name
	if nested := entry.At("transport"); nested.Kind() == strictdecode.Mapping { // Cline's CLI
		entry = nested
	}
	for _, key := range []string{"transport", "transportType", "type"} {
		entry.At(key).Decode(&transport)
	}
	readCommand(&server, entry)
	if server.Command != "" {
		return server, transport
	}
	for _, key := range []string{"url", "serverUrl", "httpUrl"} {
		entry.At(key).Decode(&server.URL)
	}
	if entry.At("httpUrl").IsPresent() {
		transport = "http"
	}
	server.Args, server.Env, server.Cwd = nil, nil, ""
	server.Headers = readTable[strictdecode.Secret](entry.At("headers"))
	maps.Copy(server.Headers, readTable[strictdecode.Secret](entry.At("http_headers")))
	maps.DeleteFunc(server.Headers, func(name string, _ strictdecode.Secret) bool { return toolserver.IsReservedHeader(name) })
	return server, transport
}

// readCommand sets server's Command, Args, Env and Cwd.
func readCommand(server *toolserver.Config, entry strictdecode.Value) {
	command := entry.At("command")
	if command.Kind() == strictdecode.Mapping { // Zed's nested form
		entry, command = command, command.At("path")
	}
	if !command.IsPresent() {
		return
	}
	entry.At("args").Decode(&server.Args)
	entry.At("cwd").Decode(&server.Cwd)
	server.Env = readTable[strictdecode.Scalar](entry.At("env"))
	maps.Copy(server.Env, readTable[strictdecode.Scalar](entry.At("environment")))

	var argv []strictdecode.Scalar
	if command.Index(0).IsPresent() { // opencode's command is an array
		command.Decode(&argv)
	} else {
		command.Decode(&server.Command)
		argv = splitCommandLine(server.Command)
	}
	if len(argv) > 0 {
		server.Command, server.Args = string(argv[0]), append(argv[1:], server.Args...)
	}
}

// splitCommandLine splits a command that includes its arguments, which Cursor accepts. It returns nil
// for a path, which may contain spaces, and for a command with quotes, which needs a shell.
func splitCommandLine(command string) (argv []strictdecode.Scalar) {
	fields := strings.Fields(command)
	if len(fields) < 2 || strings.ContainsAny(fields[0], `/\`) || strings.ContainsAny(command, `"'`) {
		return nil
	}
	for _, field := range fields {
		argv = append(argv, strictdecode.Scalar(field))
	}
	return argv
}

// readTable decodes a mapping of scalars. It omits null values, which VS Code uses to unset a
// variable.
func readTable[T ~string](node strictdecode.Value) map[string]T {
	var scalars map[string]strictdecode.Scalar
	node.Decode(&scalars)
	table := map[string]T{}
	for name, value := range scalars {
		if node.At(name).IsPresent() {
			table[name] = T(value)
		}
	}
	return table
}

func parseServerURL(server toolserver.Config) *url.URL {
	if parsed, err := url.Parse(string(server.URL)); err == nil {
		return parsed
	}
	return new(url.URL)
}

// isSentinel reports whether server is Sentinel itself, which must not be its own tool server.
func isSentinel(server toolserver.Config) bool {
	if server.Command == "" {
		node := parseServerURL(server)
		isLocal := slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, node.Hostname())
		return isLocal && (strings.EqualFold(server.Name, "sentinel") || node.Port() == "8765" && strings.TrimSuffix(node.Path, "/") == "/mcp")
	}
	self, _ := os.Executable()
	base := strings.ToLower(server.Command[strings.LastIndexAny(server.Command, `/\`)+1:])
	return server.Command == self || strings.TrimSuffix(base, ".exe") == "sentinel" && slices.Contains(server.Args, "stdio")
}

// validateServer checks server as if every variable were set.
func validateServer(server toolserver.Config) error {
	server.Args, server.Env, server.Headers = slices.Clone(server.Args), maps.Clone(server.Env), maps.Clone(server.Headers)
	if server.OAuth != nil {
		server.OAuth = new(*server.OAuth)
	}
	node := strictdecode.NewEmptyDocument()
	if err := config.CheckServerName(server.Name, nil); err != nil {
		node.At("name").Errorf("%v", err)
	}
	template := string(server.URL)
	server.Resolve(node, func(name string) (string, bool) {
		if strings.HasPrefix(template, "${"+name+"}") || strings.HasPrefix(template, "${"+name+":") {
			return "https://variable.invalid", true
		}
		return "1", true
	})
	return node.Err()
}

// identifyProgram returns a key that is equal for servers that run the same program. The key omits a
// URL's query and the arguments after a launcher's package name.
func identifyProgram(server toolserver.Config) string {
	if server.Command == "" {
		endpoint, _, _ := strings.Cut(string(server.URL), "?")
		return endpoint
	}
	argv := []string{server.Command}
	for _, arg := range server.Args {
		argv = append(argv, string(arg))
		if !strings.HasPrefix(string(arg), "-") && isLauncher(server.Command) {
			break
		}
	}
	return strings.Join(argv, "\x00")
}

func isLauncher(command string) bool {
	return slices.Contains([]string{"npx", "bunx", "uvx"}, filepath.Base(command))
}

var nonNameCharacter = lazyregexp.New(`[^\w-]`)

// sanitizeName replaces the characters of name that are invalid in a tool name with underscores.
func sanitizeName(name string) string { return nonNameCharacter.ReplaceAllString(name, "_") }
