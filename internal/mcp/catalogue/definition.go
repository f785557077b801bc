// Package catalogue decides which of a server's definitions an agent may see.
// Definitions reach the model without tainting its run, so each is pinned at its
// first listing, and withheld if it later changes or if the scanner flags it.
package catalogue

import (
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Definition is one definition as a server lists it.
type Definition struct {
	pin.Key
	Raw       rawjson.Value
	Canonical string // in normal form; see [pin.Normalize]
}

// Define returns the Definition of raw, an item of a server's list.
func Define(kind pin.Kind, name string, raw rawjson.Value) Definition {
	return Definition{pin.Key{Kind: kind, Name: name}, raw, pin.NormalizeDefinition(raw)}
}

// HasFingerprint reports whether fingerprint matches d, either in normal form or with the arrays of d
// in the order that the server sent.
func (d Definition) HasFingerprint(fingerprint string) bool {
	return fingerprint == pin.Fingerprint(d.Canonical) || d.Raw.Exists() && fingerprint == pin.Fingerprint(string(d.Raw.Canonical()))
}
