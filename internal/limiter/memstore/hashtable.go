package memstore

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

type entry struct {
	fingerprint bucket.Fingerprint // written once, before the entry's control byte

	sync.Mutex // never unlocked once the table has been rebuilt
	bucketData
}

// bucketData is the part of an entry that a rebuild moves.
type bucketData struct {
	expires int64
	state   bucket.State
	// generation is a random number that the first reservation since a reset assigns, or 0.
	generation uint32
	// isExported is set once [Store.ExportChanges] has exported the bucket, and isChanged while it has a
	// change that was not exported.
	isChanged, isExported bool
}

// isNeeded reports whether the bucket has usage at now, or a change that must replace an exported state.
func (d *bucketData) isNeeded(now int64) bool { return d.expires > now || d.isChanged && d.isExported }

// hashTable is a fixed-size Swiss table that supports lookups concurrently with one inserting
// goroutine. Each entry has a control byte; a lookup compares eight control bytes at a time and rarely
// reads an entry that does not match.
type hashTable struct {
	controlBytes []atomic.Uint64 // a free slot's byte is zero
	entries      []entry
}

const (
	groupSize    = 8
	eachByte     = 0x0101010101010101
	occupiedBits = 0x80 * eachByte
)

func newHashTable(minSlots int) *hashTable {
	groups := minSlots/groupSize + 1
	return &hashTable{make([]atomic.Uint64, groups), make([]entry, groups*groupSize)}
}

func getControlByte(fingerprint bucket.Fingerprint) uint64 { return fingerprint.Low&0x7f | 0x80 }

// findEntry returns the entry that has fingerprint, or else the index of the free slot at which to
// insert it.
func (p *hashTable) findEntry(fingerprint bucket.Fingerprint) (e *entry, free int) {
	g, _ := bits.Mul64(fingerprint.High, uint64(len(p.controlBytes)))
	for {
		controlBytes := p.controlBytes[g].Load()
		// The subtraction below sets the top bit of each zero byte in differences.
		differences := controlBytes ^ getControlByte(fingerprint)*eachByte
		for matches := (differences - eachByte) &^ differences & occupiedBits; matches != 0; matches &= matches - 1 {
			if e := &p.entries[getSlotIndex(g, matches)]; e.fingerprint == fingerprint {
				return e, 0
			}
		}
		if freeBits := ^controlBytes & occupiedBits; freeBits != 0 {
			return nil, getSlotIndex(g, freeBits)
		}
		g++
		if g == uint64(len(p.controlBytes)) {
			g = 0
		}
	}
}

// getSlotIndex returns the slot index of the lowest non-zero byte of the bitmask set in group g.
func getSlotIndex(g, set uint64) int { return int(g)*groupSize + bits.TrailingZeros64(set)/8 }

// insertAt creates the entry of a new bucket in the slot at index free. The entry starts expired, so
// that the next rebuild drops it if the request is denied.
func (p *hashTable) insertAt(free int, fingerprint bucket.Fingerprint) *entry {
	p.entries[free].fingerprint = fingerprint
	p.controlBytes[free/groupSize].Or(getControlByte(fingerprint) << (free % groupSize * 8))
	return &p.entries[free]
}
