package bucket

import (
	"encoding/binary"
	"errors"
)

var errMalformedState = errors.New("the encoded bucket state is malformed")

// AppendBinary appends the encoding of s to dst: its usage, its time, and each slot, as varints. It
// implements [encoding.BinaryAppender], and never fails.
func (s *State) AppendBinary(dst []byte) ([]byte, error) {
	dst = binary.AppendVarint(binary.AppendVarint(dst, s.used), s.last)
	for _, slot := range s.listSlots() {
		dst = binary.AppendVarint(binary.AppendVarint(dst, s.last-slot.time), slot.count)
	}
	return dst, nil
}

// UnmarshalBinary decodes the result of [State.AppendBinary].
func (s *State) UnmarshalBinary(data []byte) error {
	numbers := make([]int64, 0, 2+2*maxSlots)
	for len(data) > 0 {
		n, size := binary.Varint(data)
		if size <= 0 {
			return errMalformedState
		}
		numbers, data = append(numbers, n), data[size:]
	}
	if len(numbers) == 0 || len(numbers)%2 != 0 {
		return errMalformedState
	}
	*s = State{used: numbers[0], last: numbers[1]}
	if len(numbers) > 2 {
		slots := make([]slot, 0, len(numbers)/2-1)
		for i := 2; i < len(numbers); i += 2 {
			slots = append(slots, slot{s.last - numbers[i], numbers[i+1]})
		}
		s.slots = &slots
	}
	return nil
}

// StoredUsage returns the usage of s at the time of its last charge.
func (s *State) StoredUsage() int64 { return s.used }
