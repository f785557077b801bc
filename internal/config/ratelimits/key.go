package ratelimits

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// KeySource is the origin of one value of a bucket key.
type KeySource string

// The values of [KeySource].
const (
	TenantKey  KeySource = "tenant"
	ClaimKey   KeySource = "claim"
	AddressKey KeySource = "address"
	PathKey    KeySource = "path"
	HeaderKey  KeySource = "header"
	GlobalKey  KeySource = "global"
)

const maxKeyParts = 8

// KeyPart is one item of a policy's `key`. Name is set for a claim, a path wildcard or a header.
type KeyPart struct {
	Source KeySource
	Name   string
}

func (k KeyPart) String() string {
	if k.Name == "" {
		return string(k.Source)
	}
	return string(k.Source) + ":" + k.Name
}

// IsVerified reports whether the value of k comes from a verified credential.
func (k KeyPart) IsVerified() bool { return k.Source == TenantKey || k.Source == ClaimKey }

// IsClientChosen reports whether a client can set the value of k freely.
func (k KeyPart) IsClientChosen() bool { return k.Source == PathKey || k.Source == HeaderKey }

func parseKeyPart(text string) KeyPart {
	source, name, _ := strings.Cut(text, ":")
	if KeySource(source) == HeaderKey {
		name = http.CanonicalHeaderKey(name)
	}
	return KeyPart{KeySource(source), name}
}

// ListKeyParts returns the parsed items of p.Key. It returns nil for the default key, which is the
// tenant, or the address and cookie of an anonymous policy.
func (p *Policy) ListKeyParts() []KeyPart {
	if slices.Equal(p.Key, []string{string(TenantKey)}) {
		return nil
	}
	var parts []KeyPart
	for _, text := range p.Key {
		parts = append(parts, parseKeyPart(text))
	}
	return parts
}

// ListKeyNames returns the names of the items of p.Key that have source.
func (p *Policy) ListKeyNames(source KeySource) []string {
	var names []string
	for _, part := range p.ListKeyParts() {
		if part.Source == source {
			names = append(names, part.Name)
		}
	}
	return names
}

// FormatKey formats parts as in the configuration file, without brackets.
func FormatKey(parts []KeyPart) string {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = part.String()
	}
	return strings.Join(texts, ", ")
}

// validateIdentity validates p.Key and p.Identity, and sets the default identity that the key needs.
func (p *Policy) validateIdentity(at strictdecode.Value) {
	p.validateKey(at.At("key"))
	identity, parts := at.At("identity"), p.ListKeyParts()
	needsCredential := len(parts) == 0 || slices.ContainsFunc(parts, KeyPart.IsVerified)
	if needsCredential {
		setDefault(identity, &p.Identity, TenantJWT)
	} else if !isSet(identity, p.Identity) || p.Identity == Anonymous {
		p.Identity = NoIdentity
	}
	validateChoice(identity, p.Identity, TenantJWT, APIKey, Anonymous, NoIdentity)
	switch {
	case p.Identity == NoIdentity && needsCredential:
		identity.Errorf("is none, so key must list only address, path:NAME, header:NAME or global")
	case p.Identity == Anonymous && len(p.Key) > 0:
		at.At("key").Errorf("lists the tenant or a claim, which an anonymous client does not have; remove the key or change the identity")
	case p.Identity == APIKey && len(p.ListKeyNames(ClaimKey)) > 0:
		at.At("key").Errorf("lists a claim, which an API key does not have; remove the claim or change the identity")
	}
}

var wildcardNamePattern = lazyregexp.New(`^[\pL_][\pL\p{Nd}_]*$`)

func (p *Policy) validateKey(at strictdecode.Value) {
	if at.IsPresent() && len(p.Key) == 0 || len(p.Key) > maxKeyParts {
		at.Errorf("must have from 1 to %d items, not %d", maxKeyParts, len(p.Key))
	}
	parts := p.ListKeyParts()
	for i, part := range parts {
		location := locateItem(at, i)
		switch part.Source {
		case TenantKey, AddressKey, GlobalKey:
			if p.Key[i] != string(part.Source) {
				location.Errorf("takes no name; write %s", part.Source)
			}
		case ClaimKey:
			if part.Name == "" || part.Name != strings.TrimSpace(part.Name) {
				location.Errorf(`must have a claim name directly after the colon, as in "claim:sub"`)
			}
		case PathKey:
			if !wildcardNamePattern.MatchString(part.Name) {
				location.Errorf(`must have the name of a route's wildcard after the colon, as in "path:org" for /orgs/{org}`)
			}
		case HeaderKey:
			if !httpguts.ValidHeaderFieldName(part.Name) {
				location.Errorf(`must have a header name directly after the colon, as in "header:X-User"`)
			}
		default:
			location.Errorf("is not a supported key; write tenant, claim:NAME, address, path:NAME, header:NAME or global")
		}
		if slices.Contains(parts[:i], part) {
			location.Errorf("is listed twice; remove the duplicate")
		}
		if part.Source == GlobalKey && len(parts) > 1 {
			location.Errorf("is one bucket for all clients, so it cannot be combined with other items")
		}
	}
}

// locateItem returns the node of item index of a setting that takes one value or a list.
func locateItem(at strictdecode.Value, index int) strictdecode.Value {
	if at.Kind() == strictdecode.List {
		return at.Index(index)
	}
	return at
}
