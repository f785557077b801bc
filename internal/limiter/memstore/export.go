package memstore

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// Item is the exported state of a bucket or of a reservation's record. It contains no identity.
type Item struct {
	Key ItemKey
	// Expires is the Unix time in microseconds after which the item has no effect. It is 0 for a deletion.
	Expires int64
	// Usage orders the items of one bucket that expire at the same time.
	Usage int64
	Value []byte
}

// ItemKey is an identity kind and a fingerprint, or recordKind and a reservation's ID.
type ItemKey [17]byte

const (
	recordKind     = 0xff
	heldChargeSize = len(ItemKey{}) + 8 + 4
)

var errMalformedItem = errors.New("an item is neither a bucket nor a reservation")

func (a address) toItemKey() (key ItemKey) {
	key[0] = byte(a.kind)
	binary.LittleEndian.PutUint64(key[1:], a.fingerprint.High)
	binary.LittleEndian.PutUint64(key[9:], a.fingerprint.Low)
	return key
}

func parseAddress(key ItemKey) (address, error) {
	if key[0] >= bucket.IdentityKindCount {
		return address{}, errMalformedItem
	}
	return address{bucket.Fingerprint{High: binary.LittleEndian.Uint64(key[1:]), Low: binary.LittleEndian.Uint64(key[9:])}, bucket.IdentityKind(key[0])}, nil
}

func newRecordKey(id bucket.ReservationID) (key ItemKey) {
	key[0] = recordKind
	copy(key[1:], id[:])
	return key
}

// SetSalt makes the keys of exported items valid in each store that has the same salt. It must be called
// before the store is used.
func (s *Store) SetSalt(salt [16]byte) { s.salt = &salt }

// ImportItem adds an item that a store with the same salt has exported. It does not retain item.Value.
func (s *Store) ImportItem(item Item) error {
	if item.Key[0] == recordKind {
		return s.importRecord(item)
	}
	a, err := parseAddress(item.Key)
	if err != nil || len(item.Value) < 4 {
		return errMalformedItem
	}
	s.withEntry(a, true, func(e *entry, _ int64) {
		e.expires, e.generation, e.isExported = item.Expires, binary.LittleEndian.Uint32(item.Value), true
		err = e.state.UnmarshalBinary(item.Value[4:])
	})
	return err
}

func (s *Store) importRecord(item Item) error {
	r := record{expires: item.Expires, isExported: true}
	for data := range slices.Chunk(item.Value, heldChargeSize) {
		if len(data) != heldChargeSize {
			return errMalformedItem
		}
		a, err := parseAddress(ItemKey(data))
		if err != nil {
			return err
		}
		data = data[len(ItemKey{}):]
		r.holds = append(r.holds, heldCharge{a, int64(binary.LittleEndian.Uint64(data)), binary.LittleEndian.Uint32(data[8:])})
	}
	id := bucket.ReservationID(item.Key[1:])
	s.getRecordShard(id).insertRecord(id, r, s.now())
	return nil
}

// ExportChanges calls export for each bucket and record that has changed since it was exported, except for
// new buckets that expire within minLifetime. export must not use s or retain Item.Value. Only one shard is
// locked at a time.
//
// The items never allow a second refund, or the refund of a charge that they omit: buckets are exported
// first, then the records that are older than the call, and the deletions of records.
func (s *Store) ExportChanges(minLifetime time.Duration, export func(Item)) {
	startedAt := s.now()
	for i := range s.tables {
		s.tables[i].exportChanges(bucket.IdentityKind(i/shards), startedAt+minLifetime.Microseconds(), export)
	}
	for i := range s.recordShards {
		s.recordShards[i].exportChanges(startedAt, export)
	}
}

func (t *table) exportChanges(kind bucket.IdentityKind, minExpiry int64, export func(Item)) {
	t.Lock()
	defer t.Unlock()
	var value []byte
	entries := t.hashTable.Load().entries
	for i := range entries {
		e := &entries[i]
		e.Lock()
		if e.isChanged && (e.isExported || e.expires > minExpiry) {
			value, _ = e.state.AppendBinary(binary.LittleEndian.AppendUint32(value[:0], e.generation))
			export(Item{address{e.fingerprint, kind}.toItemKey(), e.expires, e.state.StoredUsage(), value})
			e.isChanged, e.isExported = false, true
		}
		e.Unlock()
	}
}

func (shard *recordShard) exportChanges(changedBefore int64, export func(Item)) {
	shard.Lock()
	defer shard.Unlock()
	for _, id := range shard.deletedIDs {
		export(Item{Key: newRecordKey(id)})
	}
	shard.deletedIDs = nil
	var value []byte
	for id, r := range shard.records {
		if r.changedAt == 0 || r.changedAt > changedBefore {
			continue
		}
		value = value[:0]
		for _, held := range r.holds {
			key := held.toItemKey()
			value = binary.LittleEndian.AppendUint64(append(value, key[:]...), uint64(held.stamp))
			value = binary.LittleEndian.AppendUint32(value, held.generation)
		}
		export(Item{Key: newRecordKey(id), Expires: r.expires, Value: value})
		r.changedAt, r.isExported = 0, true
		shard.records[id] = r
	}
}
