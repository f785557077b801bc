package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// loader applies environment variables and flags over the file's values, and collects errors.
type loader struct {
	Sources
	env   map[string]string
	known map[string]bool // the variable names passed to getenv

	root      strictdecode.Value
	documents []strictdecode.Value // the parsed JSON-valued variables
	errs      []error
}

func newLoader(sources Sources, root strictdecode.Value) *loader {
	l := &loader{Sources: sources, env: map[string]string{}, known: map[string]bool{}, root: root}
	for _, entry := range sources.Environ {
		name, value, _ := strings.Cut(entry, "=")
		l.env[name] = value
	}
	return l
}

// getenv returns "" for a variable that is unset or blank.
func (l *loader) getenv(name string) string {
	l.known[name] = true
	return strings.TrimSpace(l.env[name])
}

func (l *loader) errorf(format string, args ...any) {
	l.errs = append(l.errs, fmt.Errorf(format, args...))
}

func (l *loader) joinErrors() error {
	all := []error{l.root.Err()}
	for _, document := range l.documents {
		all = append(all, document.Err())
	}
	return errors.Join(append(all, l.errs...)...)
}

func (l *loader) findUnknownVariables() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(l.env)) {
		if !strings.HasPrefix(name, "SENTINEL_") || l.known[name] || strings.TrimSpace(l.env[name]) == "" {
			continue
		}
		warning := name + " is not a setting, and is ignored"
		if nearest, ok := strictdecode.FindNearest(name, slices.Sorted(maps.Keys(l.known))); ok {
			warning += "; did you mean " + nearest + "?"
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

// settingNames is a setting's name in each source. An empty field means that the source lacks the setting.
type settingNames struct{ key, variable, flag string }

// applyOverrides sets *target from the environment variable n.variable and then from the flag n.flag.
// check, if not nil, validates the value of each source separately, so that an error names the source.
func applyOverrides[T any](l *loader, target *T, n settingNames, parse func(string) (T, error), check func(*T) error) {
	if check == nil {
		check = func(*T) error { return nil }
	}
	if at := l.root.At(n.key); n.key != "" && at.IsPresent() {
		if err := check(target); err != nil {
			at.Errorf("%v", err)
		}
	}
	apply := func(source, text string) {
		value, err := parse(text)
		if err == nil {
			err = check(&value)
		}
		if err != nil {
			l.errorf("%s: %w", source, err)
			return
		}
		*target = value
	}
	if text := l.getenv(n.variable); n.variable != "" && text != "" {
		apply(n.variable, text)
	}
	if text, given := l.Flags[n.flag]; given {
		apply("--"+n.flag, text)
	}
}

// parseJSONVariable parses the environment variable name as JSON. isSet is false if it is unset or
// malformed.
func (l *loader) parseJSONVariable(name string) (document strictdecode.Value, isSet bool) {
	text := l.getenv(name)
	if text == "" {
		return document, false
	}
	document, err := strictdecode.ParseJSON(name, []byte(text))
	if err != nil {
		l.errs = append(l.errs, err)
		return document, false
	}
	l.documents = append(l.documents, document)
	return document, true
}

// overrideJSON replaces *target with the JSON object in n.variable, if that is set. It returns the
// location at which to report errors.
func overrideJSON[T any](l *loader, target *map[string]T, n settingNames) (at strictdecode.Value, fromEnv bool) {
	if at, fromEnv = l.parseJSONVariable(n.variable); !fromEnv {
		return l.root.At(n.key), false
	}
	at.Decode(target)
	return at, true
}

func parseString[T ~string](value string) (T, error) { return T(value), nil }

func parseBool(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, errors.New("must be 1 or 0, or true or false")
}

// overrideInt applies [applyOverrides] to an integer setting with the range minimum to math.MaxInt32.
func (l *loader) overrideInt(target *int64, n settingNames, minimum int64) {
	applyOverrides(l, target, n, parseInt, requireRange(minimum, math.MaxInt32))
}

func parseInt(value string) (int64, error) {
	number, err := strconv.ParseInt(value, 10, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, errors.New("must be an integer, in digits only")
	}
	return number, nil // on overflow, number is the int64 minimum or maximum, which the range check rejects
}

func requireRange(minimum, maximum int64) func(*int64) error {
	return func(value *int64) error {
		switch {
		case *value < minimum:
			return fmt.Errorf("must be at least %d", minimum)
		case *value > maximum:
			return fmt.Errorf("must be at most %d", maximum)
		}
		return nil
	}
}

// requireOneOf returns a validator that matches choices case-insensitively, and normalises the value to the
// matching choice.
func requireOneOf[T ~string](choices ...T) func(*T) error {
	return func(value *T) error {
		var choiceNames []string
		for _, choice := range choices {
			choiceNames = append(choiceNames, string(choice))
			if strings.EqualFold(string(*value), string(choice)) {
				*value = choice
				return nil
			}
		}
		return fmt.Errorf("must be one of %s", strings.Join(choiceNames, ", "))
	}
}
