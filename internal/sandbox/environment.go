package sandbox

import (
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy/credential"
)

var (
	allowedVariables = []string{
		"PATH", "USER", "LOGNAME", "SHELL", "TERM", "TERMINFO", "TERMINFO_DIRS", "COLORTERM", "COLUMNS", "LINES", "TZ", "LANG", "LANGUAGE",
		"CI", "DEBUG", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "EDITOR", "VISUAL", "PAGER", "EMAIL", "SOURCE_DATE_EPOCH", "LOCALE_ARCHIVE",
		"CLAUDECODE", "GEMINI_CLI", "GIT_EDITOR", "GIT_PAGER", "GIT_TERMINAL_PROMPT",
		"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_DATE",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
		"AR", "CC", "CXX", "CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS", "MAKEFLAGS", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH",
		"GO111MODULE", "GOARCH", "GODEBUG", "GOEXPERIMENT", "GOFLAGS", "GOINSECURE", "GOMAXPROCS", "GONOPROXY", "GONOSUMDB", "GOOS", "GOPRIVATE",
		"GOPROXY", "GOSUMDB", "GOTOOLCHAIN", "GOWORK", "NODE_ENV", "NODE_OPTIONS", "NODE_PATH", "CLASSPATH", "RUSTFLAGS", "GEM_PATH", "RAILS_ENV",
	}
	allowedPrefixes = []string{
		"LC_", "CGO_", "PYTHON", "PIP_", "UV_", "PYENV_", "CONDA_", "NPM_CONFIG_", "NVM_", "COREPACK_", "RUST_", "RUSTUP_", "CARGO_BUILD_",
		"RBENV_", "CMAKE_", "NIX_CFLAGS", "NIX_LDFLAGS",
	}
	// credentialWords mark a variable or a setting as a credential, whatever its value.
	credentialWords = []string{"AUTH", "CREDENTIAL", "HEADER", "KEY", "OTP", "PASS", "SECRET", "TOKEN"}
)

// filterEnvironment returns the variables that have an allowed name and no credential.
func filterEnvironment(environment []string) []string {
	return slices.DeleteFunc(slices.Clone(environment), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return !isAllowedVariable(name) || hasCredentialValue(value)
	})
}

func isAllowedVariable(name string) bool {
	if slices.Contains(allowedVariables, name) || slices.Contains(toolchainVariables, name) {
		return true
	}
	name = strings.ToUpper(name)
	return slices.ContainsFunc(allowedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) &&
		!isCredentialName(name) && !isHostSetting(name)
}

func isCredentialName(name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(name, word) })
}

// isHostSetting reports whether name configures a cache directory or an HTTP proxy, both of which the
// sandbox replaces.
func isHostSetting(name string) bool {
	name = strings.ToUpper(strings.TrimSpace(name))
	return strings.Contains(name, "CACHE") || (strings.HasSuffix(name, "PROXY") && name != "GOPROXY" && name != "GONOPROXY")
}

// hasCredentialValue reports whether text has a credential of a known format, or a URL with user
// information or a query.
func hasCredentialValue(text string) bool {
	for _, rest := range strings.Split(text, "://")[1:] {
		if url, _, _ := strings.Cut(rest, " "); strings.ContainsAny(url, "@?") {
			return true
		}
	}
	_, found := credential.Find([]byte(text))
	return found
}

// filterSettings removes the comments, credentials, caches and proxies from a file of NAME=VALUE lines.
func filterSettings(content string) string {
	var filtered strings.Builder
	isSettingKept := true
	for line := range strings.Lines(content) {
		name, _, isSetting := strings.Cut(line, "=")
		if isSetting {
			isSettingKept = !isCredentialName(name) && !isHostSetting(name)
		}
		trimmed := strings.TrimSpace(line)
		isContinuation := !isSetting && !strings.HasPrefix(trimmed, "[")
		if trimmed != "" && !strings.ContainsAny(trimmed[:1], "#;") && !hasCredentialValue(line) && (isSettingKept || (!isSetting && !isContinuation)) {
			filtered.WriteString(line)
		}
	}
	return filtered.String()
}

// getVariable returns the last value of name in environment.
func getVariable(environment []string, name string) string {
	for _, variable := range slices.Backward(environment) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}
