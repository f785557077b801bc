package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/sentinel/sentinel/internal/limiter/memstore"
)

// A file is a header, followed by items. Numbers are little-endian. [appendItem] defines an item.
const magic = "sentinel-counters-1\n"

// ErrDamaged is wrapped by the error for a file whose content is invalid.
var ErrDamaged = errors.New("the file is damaged")

// header is rewritten after the items that it covers are on disk, which commits them. It is smaller than a
// disk sector, so the write is atomic. Bytes after the committed items are from an interrupted save.
type header struct {
	Magic [len(magic)]byte
	Salt  [16]byte
	// ItemsSize and ItemsChecksum describe the committed items. CompactedSize is the ItemsSize after the last
	// compaction.
	ItemsSize, CompactedSize int64
	ItemsChecksum            uint32
	Checksum                 uint32 // of the other fields
}

const headerSize = int64(len(magic) + 16 + 2*8 + 2*4)

func (h header) encode() []byte {
	copy(h.Magic[:], magic)
	data, _ := binary.Append(nil, binary.LittleEndian, h) // h has a fixed size
	data = data[:headerSize-4]
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// addItems returns h with the encoded items appended.
func (h header) addItems(items []byte) header {
	h.ItemsSize += int64(len(items))
	h.ItemsChecksum = crc32.Update(h.ItemsChecksum, crc32.IEEETable, items)
	return h
}

// readHeader reads the header of a file of fileSize bytes.
func readHeader(file io.ReaderAt, fileSize int64) (h header, err error) {
	if fileSize < headerSize {
		return h, fmt.Errorf("%w: it has %d bytes, and its header needs %d", ErrDamaged, fileSize, headerSize)
	}
	data := make([]byte, headerSize)
	if _, err := file.ReadAt(data, 0); err != nil {
		return h, err
	}
	_, _ = binary.Decode(data, binary.LittleEndian, &h) // data has the size of h
	switch {
	case string(h.Magic[:]) != magic:
		return h, fmt.Errorf("%w, or is from a newer version: it does not start with %q", ErrDamaged, magic)
	case h.Checksum != crc32.ChecksumIEEE(data[:headerSize-4]) || h.ItemsSize < 0:
		return h, fmt.Errorf("%w: the checksum of its header does not match", ErrDamaged)
	case h.ItemsSize > fileSize-headerSize:
		return h, fmt.Errorf("%w: it is truncated to %d of %d bytes", ErrDamaged, fileSize, headerSize+h.ItemsSize)
	}
	return h, nil
}

// savedItem is an item and its origin.
type savedItem struct {
	memstore.Item
	// loadedAt is the time at which the item's writer read the file, and identifies the writer. savedAt is the
	// time of the write. Both are Unix times in nanoseconds.
	loadedAt, savedAt int64
}

const itemHeaderSize = len(memstore.ItemKey{}) + 4*8 + 2

func appendItem(dst []byte, item savedItem) []byte {
	dst = append(dst, item.Key[:]...)
	for _, n := range [...]int64{item.Expires, item.Usage, item.loadedAt, item.savedAt} {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(n))
	}
	return append(binary.LittleEndian.AppendUint16(dst, uint16(len(item.Value))), item.Value...)
}

// parseItem decodes the item at the start of data. It returns a size of 0 if the item is incomplete.
func parseItem(data []byte) (item savedItem, size int) {
	if len(data) < itemHeaderSize {
		return item, 0
	}
	size = itemHeaderSize + int(binary.LittleEndian.Uint16(data[itemHeaderSize-2:]))
	if len(data) < size {
		return item, 0
	}
	readNumber := func(index int) int64 { return int64(binary.LittleEndian.Uint64(data[len(item.Key)+8*index:])) }
	item.Item = memstore.Item{Key: memstore.ItemKey(data), Expires: readNumber(0), Usage: readNumber(1), Value: data[itemHeaderSize:size]}
	item.loadedAt, item.savedAt = readNumber(2), readNumber(3)
	return item, size
}

// supersedes reports whether item replaces earlier, which precedes it in the file and has the same key. Of
// two items whose writers did not see each other's, the one with more usage remains.
func (item *savedItem) supersedes(earlier savedItem) bool {
	switch {
	case item.loadedAt == earlier.loadedAt, item.loadedAt >= earlier.savedAt:
		return true
	case item.Expires != earlier.Expires:
		return item.Expires > earlier.Expires
	}
	return item.Usage >= earlier.Usage
}

// readLiveItems calls visit with the latest item of each key in file, unless it has expired at now, a Unix
// time in microseconds.
func readLiveItems(file io.ReaderAt, h header, now int64, visit func(savedItem) error) error {
	data := make([]byte, h.ItemsSize)
	if _, err := file.ReadAt(data, headerSize); err != nil {
		return err
	}
	if crc32.ChecksumIEEE(data) != h.ItemsChecksum {
		return fmt.Errorf("%w: the checksum of its items does not match", ErrDamaged)
	}
	offsets := map[memstore.ItemKey]int{}
	for offset := 0; offset < len(data); {
		item, size := parseItem(data[offset:])
		if size == 0 {
			return fmt.Errorf("%w: the item at offset %d is incomplete", ErrDamaged, headerSize+int64(offset))
		}
		earlierOffset, hasEarlier := offsets[item.Key]
		if earlier, _ := parseItem(data[earlierOffset:]); !hasEarlier || item.supersedes(earlier) {
			offsets[item.Key] = offset
		}
		offset += size
	}
	for _, offset := range offsets {
		item, _ := parseItem(data[offset:])
		if item.Expires <= now {
			continue
		}
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}
