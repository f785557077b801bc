package toolserver

import (
	"fmt"
	"strings"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// reservedPrefix starts the names of Sentinel's own environment variables.
const reservedPrefix = "SENTINEL_"

// IsReservedVariable reports whether name is a SENTINEL_* variable, which no tool server receives.
func IsReservedVariable(name string) bool {
	return strings.HasPrefix(strings.ToUpper(name), reservedPrefix)
}

// expander reads the variables that one entry references, and records their values.
type expander struct {
	lookup                 func(string) (string, bool)
	values                 []string
	allowsAccountVariables bool // set by expandAccountField
}

func (e *expander) readVariable(name string) (string, error) {
	if IsReservedVariable(name) {
		return "", fmt.Errorf("%s is not passed to tool servers, because all %s* variables are reserved; use another name", name, reservedPrefix)
	}
	if accountPlaceholders[name] != "" {
		return e.readAccountVariable(name)
	}
	value, _ := e.lookup(name)
	if strings.TrimSpace(value) != "" {
		e.values = append(e.values, value)
	}
	return value, nil
}

// expandField expands the variable references in *field, and reports whether it succeeded. It records
// an error on the node at.
func expandField[T ~string](e *expander, at strictdecode.Value, field *T) bool {
	expanded, err := strictdecode.ExpandFunc(string(*field), e.readVariable)
	if err != nil {
		at.Errorf("%v", err)
	}
	*field = T(expanded)
	return err == nil
}
