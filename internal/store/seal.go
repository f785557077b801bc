package store

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// sealValue encrypts value, with the row's id as associated data.
func (s *Store) sealValue(value any, id string) []byte {
	return s.keys.Stored.Seal(rawjson.From(value).Bytes(), []byte(id))
}

func (s *Store) unsealValue(sealed []byte, id string, into any) error {
	return unsealJSON(s.keys, sealed, id, into)
}

func unsealJSON(ring *keys.Ring, sealed []byte, id string, into any) error {
	text, err := ring.Stored.Open(sealed, []byte(id))
	if err != nil {
		return fmt.Errorf("the stored row %s was altered: %w", id, err)
	}
	return json.Unmarshal(text, into)
}
