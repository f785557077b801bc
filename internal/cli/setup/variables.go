package setup

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

var (
	bracedPlaceholder   = lazyregexp.New(`\$\{[^{}]*\}`)
	geminiPlaceholder   = lazyregexp.New(`\$\{[^{}]*\}|\$[A-Za-z_]\w*`)
	opencodePlaceholder = lazyregexp.New(`\{(env|file):[^{}]+\}`)

	// variableExpression captures "env:", the variable's name, and ":-default".
	variableExpression = lazyregexp.New(`^(env[:.])?([A-Za-z_]\w*)(:-.*)?$`)
	// clientExpression matches the expressions that only the client can evaluate.
	clientExpression = lazyregexp.New(`^((input|config|command|file|workspaceFolder):.+|user_config\..+|` +
		`workspace(Folder|FolderBasename|Root|Path)|CLAUDE_PLUGIN_DATA)$`)
	nonWordCharacters = lazyregexp.New(`\W+`)
)

// translator rewrites one server's placeholders from the client's syntax to Sentinel's.
type translator struct {
	file      *clientFile
	workspace string
	// ownVariables lists the variables that the entry's env sets. A shell or mcp-remote expands references
	// to these variables in args.
	ownVariables      []string
	forwarded         map[string]string // see clientFile.forwarded
	hasEscapedLiteral bool
}

// translateServer rewrites every field of server in which Sentinel expands variables.
func (t *translator) translateServer(server *toolserver.Config) {
	server.URL = strictdecode.Secret(t.translateText(string(server.URL)))
	server.Cwd = t.translateText(server.Cwd)
	for name, value := range server.Headers {
		server.Headers[name] = strictdecode.Secret(t.translateText(string(value)))
	}
	var ownVariables []string
	for name, value := range server.Env {
		server.Env[name] = strictdecode.Scalar(t.translateText(string(value)))
		if !strings.Contains(string(server.Env[name]), "${"+name) {
			ownVariables = append(ownVariables, name)
		}
	}
	t.ownVariables = ownVariables
	for i, argument := range server.Args {
		server.Args[i] = strictdecode.Scalar(t.translateText(string(argument)))
	}
}

// expandCommand replaces the placeholders in command with their current values, because Sentinel does
// not expand that field. ok is false if a placeholder has no value.
func (t *translator) expandCommand(command string) (expanded string, ok bool) {
	ok = true
	expanded = t.replacePlaceholders(command, func(placeholder string) string {
		if value := t.lookUpPath(trimDelimiters(placeholder)); value != "" {
			return value
		}
		var value string
		if match := variableExpression.FindStringSubmatch(trimDelimiters(placeholder)); match != nil {
			value = cmp.Or(os.Getenv(match[2]), strings.TrimPrefix(match[3], ":-"))
		}
		ok = ok && value != ""
		return value
	})
	return expanded, ok
}

func (t *translator) replacePlaceholders(text string, replace func(string) string) string {
	if syntax := t.getSyntax(); syntax != nil {
		return syntax.ReplaceAllStringFunc(text, replace)
	}
	return text
}

// getSyntax returns the pattern of the client's placeholders, or nil if it has none.
func (t *translator) getSyntax() *lazyregexp.Regexp {
	switch t.file.kind {
	case claudeDesktop, codex, zed:
		return nil
	case geminiCLI:
		return geminiPlaceholder
	case opencode:
		return opencodePlaceholder
	default:
		return bracedPlaceholder
	}
}

func trimDelimiters(placeholder string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(placeholder, "$"), "{"), "}")
}

// escapeLiteral returns text in a form that Sentinel does not expand.
func escapeLiteral(text string) string { return strings.ReplaceAll(text, "${", "$${") }

func (t *translator) translateText(text string) string {
	var spans [][]int
	if syntax := t.getSyntax(); syntax != nil {
		spans = syntax.FindAllStringIndex(text, -1)
	}
	var output, literal strings.Builder
	flushLiteral := func() {
		t.hasEscapedLiteral = t.hasEscapedLiteral || strings.Contains(literal.String(), "${")
		output.WriteString(escapeLiteral(literal.String()))
		literal.Reset()
	}
	offset := 0
	for _, span := range spans {
		literal.WriteString(text[offset:span[0]])
		offset = span[1]
		placeholder := text[span[0]:span[1]]
		if path := t.lookUpPath(trimDelimiters(placeholder)); path != "" {
			literal.WriteString(path)
		} else if reference := t.convertToReference(placeholder); reference == "" || strings.HasSuffix(literal.String(), "$") {
			literal.WriteString(placeholder) // a reference after a $ would be parsed as an escape
		} else {
			flushLiteral()
			output.WriteString(reference)
		}
	}
	literal.WriteString(text[offset:])
	flushLiteral()
	return output.String()
}

// lookUpPath returns the value of a client's predefined path variable, or "".
func (t *translator) lookUpPath(name string) string {
	switch name {
	case "workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR":
		return t.workspace
	case "workspaceFolderBasename":
		_, base := filepath.Split(t.workspace)
		return base
	case "CLAUDE_PLUGIN_ROOT", "extensionPath":
		return cmp.Or(t.file.pluginRoot, filepath.Dir(t.file.path))
	case "userHome":
		home, _ := os.UserHomeDir() // empty on failure
		return home
	case "pathSeparator", "/":
		return string(filepath.Separator)
	}
	return ""
}

// convertToReference returns Sentinel's reference for placeholder, or "" if it is literal text.
func (t *translator) convertToReference(placeholder string) string {
	expression := trimDelimiters(placeholder)
	if clientExpression.MatchString(expression) {
		return t.forwardVariable(strings.ToUpper(nonWordCharacters.ReplaceAllString(expression, "_")), placeholder)
	}
	match := variableExpression.FindStringSubmatch(expression)
	if match == nil {
		return ""
	}
	hasEnvPrefix, name, defaultSuffix := match[1] != "", match[2], match[3]
	switch {
	case hasEnvPrefix && defaultSuffix == "":
		return t.forwardVariable(name, placeholder)
	case slices.Contains(t.ownVariables, name) && defaultSuffix == "":
		return ""
	case t.file.kind == geminiCLI: // Gemini CLI passes a secret variable only if the entry references it
		if defaultSuffix == "" {
			return t.forwardVariable(name, "${"+name+"}")
		}
		t.forwarded[name] = "${" + name + ":-}"
	case t.file.kind == genericClient && name != strings.ToUpper(name):
		return ""
	}
	return "${" + name + defaultSuffix + "}"
}

// forwardVariable records that the client must pass placeholder's value to Sentinel in the variable name, and
// returns a reference to that variable. Underscores are appended to name if a different placeholder
// already uses it.
func (t *translator) forwardVariable(name, placeholder string) string {
	for t.forwarded[name] != "" && t.forwarded[name] != placeholder {
		name += "_"
	}
	t.forwarded[name] = placeholder
	return "${" + name + "}"
}

// addCodexVariables converts the Codex-specific keys of entry that name environment variables into
// variable references in server.
func (t *translator) addCodexVariables(server *toolserver.Config, entry strictdecode.Value) {
	if server.Command != "" {
		for _, item := range entry.At("env_vars").Items() {
			if item.Kind() == strictdecode.Mapping {
				item = item.At("name")
			}
			var name string
			item.Decode(&name)
			if _, isSet := server.Env[name]; !isSet {
				t.forwarded[name] = name
				server.Env[name] = strictdecode.Scalar("${" + name + ":-}") // Codex allows the variable to be unset
			}
		}
		return
	}
	for header, name := range readTable[string](entry.At("env_http_headers")) {
		server.Headers[header] = strictdecode.Secret(t.forwardVariable(name, name))
	}
	var tokenVariable string
	entry.At("bearer_token_env_var").Decode(&tokenVariable)
	if tokenVariable != "" {
		server.Headers["Authorization"] = strictdecode.Secret("Bearer " + t.forwardVariable(tokenVariable, tokenVariable))
	}
}
