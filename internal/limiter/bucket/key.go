// Package bucket contains the limiter's arithmetic, and the request and result types
// of stores. It uses only integers; times are microseconds on the store's clock.
//
// The Redis script repeats [Rule.Used], [Rule.Spend], [Rule.Adjust] and [Rule.Usage] in Lua, and
// the suite in package storetest checks that they agree.
package bucket

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
)

// IdentityKind is the kind of identity whose buckets a [Namespace] holds. A store that must bound its size
// bounds each kind separately, so that anonymous clients cannot displace tenants.
type IdentityKind uint8

// The values of [IdentityKind]. Process identifies a fixed set of buckets whose keys do not depend on
// the client. Descriptor identifies the counters of Envoy's rate limit service. ClientChosen identifies
// keys with a header or path value, of which one client can create any number.
const (
	Tenant IdentityKind = iota
	Cookie
	Address
	Process
	Descriptor
	ClientChosen
	IdentityKindCount = iota
)

// IsUnverified reports whether no credential or signature bounds the number of identities of kind k.
func (k IdentityKind) IsUnverified() bool { return k == Address || k == ClientChosen }

// Namespace is a set of keys, one for each identity.
type Namespace struct {
	IdentityKind IdentityKind

	prefix, label, suffix string
	seeds                 [2]maphash.Seed
}

// NewNamespace returns a namespace whose key names concatenate prefix, the SHA-256 of label and
// identity, and suffix. Within a process, namespaces are compared by pointer.
func NewNamespace(kind IdentityKind, prefix, label, suffix string) *Namespace {
	return &Namespace{kind, prefix, label, suffix, [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

// Key identifies one bucket. ID is the unhashed identity, and must not be sent or logged outside the
// process.
type Key struct {
	Namespace *Namespace
	ID        string
}

// AppendName appends the Redis key name of k to dst.
func (k Key) AppendName(dst []byte) []byte {
	return append(k.AppendHash(append(dst, k.Namespace.prefix...)), k.Namespace.suffix...)
}

// AppendHash appends to dst the hash that replaces k.ID in key names and logs.
func (k Key) AppendHash(dst []byte) []byte {
	sum := sha256.Sum256(append(append(make([]byte, 0, 128), k.Namespace.label...), k.ID...))
	return hex.AppendEncode(dst, sum[:])
}

// Fingerprint identifies a bucket within this process. Its seeds are random, so a
// caller cannot choose identities that collide.
type Fingerprint struct{ High, Low uint64 }

// Fingerprint returns the fingerprint of c.Key under c.Rule. The fingerprint differs by algorithm and
// window length, because such rules cannot share a [State].
func (c *Charge) Fingerprint() Fingerprint {
	const oddMultiplier = 0x9e3779b97f4a7c15
	return Fingerprint{c.Key.Hash() ^ uint64(c.Rule.getStateID())*oddMultiplier, maphash.String(c.Key.Namespace.seeds[1], c.Key.ID)}
}

// StableFingerprint is like [Charge.Fingerprint], but is equal in every process that has salt.
func (c *Charge) StableFingerprint(salt *[16]byte) Fingerprint {
	n := c.Key.Namespace
	input := binary.AppendVarint(append(make([]byte, 0, 256), salt[:]...), c.Rule.getStateID())
	for _, part := range [...]string{n.prefix, n.label, n.suffix, c.Key.ID} {
		input = append(binary.AppendUvarint(input, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(input)
	return Fingerprint{binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint64(sum[8:])}
}

// getStateID returns a number that is equal for the rules that can share a [State].
func (r *Rule) getStateID() int64 {
	if r.Kind == KindQuota {
		return -r.Window
	}
	return r.Window
}

// Hash returns a seeded 64-bit hash of k.ID, for use as a hash table key.
func (k Key) Hash() uint64 { return maphash.String(k.Namespace.seeds[0], k.ID) }
