package audit

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sentinel/sentinel/internal/rawjson"
)

const (
	// MaxClearArguments limits the arguments of one call that the audit log stores in the clear.
	MaxClearArguments = 8
	// maxClearBytes is the part of maxArgumentBytes that their names and values may use.
	maxClearBytes = 1024
)

// IsClearArgumentName reports whether [Decided.SetClearArguments] accepts name.
func IsClearArgumentName(name string) bool {
	return name != "" && len(name) <= maxArgumentName && !strings.Contains(name, "*") && len(appendQuoted(nil, name)) == len(name)+2
}

// SetClearArguments sets d.ArgumentValues to the members of arguments that are in names. Each name has
// an equal share of maxClearBytes, so that no argument can displace another. A value that exceeds its
// share is stored as a truncated string.
func (d *Decided) SetClearArguments(arguments rawjson.Value, names []string) {
	var out []byte
	for _, name := range names {
		if value := arguments.Get(name); value.Exists() {
			out = append(appendQuoted(append(out, ','), name), ':')
			out = appendBoundedValue(out, value, maxClearBytes/len(names)-len(name)-len(`,"":`))
		}
	}
	if out != nil {
		out[0] = '{'
		out = append(out, '}')
		d.ArgumentValues = out
	}
}

// appendBoundedValue appends value as JSON on one line, in at most maxBytes.
func appendBoundedValue(out []byte, value rawjson.Value, maxBytes int) []byte {
	text, isString := value.Text()
	if !isString {
		compacted := jsontext.Value(value.Bytes()).Clone()
		if err := compacted.Compact(); err == nil && compacted.IsValid() && len(compacted) <= maxBytes {
			return append(out, compacted...)
		}
		text = string(compacted)
	}
	for textLimit := maxBytes; ; textLimit -= max(1, textLimit/16) {
		if encoded := appendQuoted(out, Truncate(text, textLimit)); len(encoded)-len(out) <= maxBytes {
			return encoded
		}
	}
}
