package client

import (
	"os"
	"strings"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// essentialVariables matches the names of variables that programs need in order to start, on any
// operating system.
var essentialVariables = lazyregexp.New(`(?i)^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LC_[A-Z]+|` +
	`SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|` +
	`PATHEXT|COMSPEC|SYSTEM(ROOT|DRIVE)|WINDIR|TEMP|TMP|(LOCAL)?APPDATA|HOME(DRIVE|PATH)|USER(NAME|PROFILE)|` +
	`PROGRAM(FILES|DATA)|PROCESSOR_ARCHITECTURE)$`)

// collectorCredentials matches the names of the variables that authenticate Sentinel to an OpenTelemetry collector.
var collectorCredentials = lazyregexp.New(`(?i)^OTEL_.*_(HEADERS|CLIENT_KEY|CLIENT_CERTIFICATE)$`)

// buildEnvironment returns the child's environment. For a duplicate name, the last entry takes effect.
func buildEnvironment(c toolserver.Config) []string {
	variables := []string{} // a nil slice would make the child inherit every variable
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if (c.InheritEnv || essentialVariables.MatchString(name)) && !toolserver.IsReservedVariable(name) && !collectorCredentials.MatchString(name) {
			variables = append(variables, variable)
		}
	}
	for name, value := range c.Env {
		variables = append(variables, name+"="+string(value))
	}
	return variables
}
