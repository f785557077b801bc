package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
)

// apiKeySearchIndex is a copy of api_keys for substring searches, which no SQL index serves. The first
// search loads it, and each later search reads only the rows that changed.
type apiKeySearchIndex struct {
	mu      sync.Mutex
	version int64
	entries []apiKeySearchEntry // in ascending order of Number
}

type apiKeySearchEntry struct {
	APIKey
	searchedText string // in lowercase
}

func (index *apiKeySearchIndex) applyChanges(changes Changes[APIKey]) {
	index.version = changes.Version
	if changes.IsComplete {
		index.entries = nil
	}
	slices.SortFunc(changes.Rows, func(a, b APIKey) int { return cmp.Compare(a.Number, b.Number) })
	for _, key := range changes.Rows {
		entry := apiKeySearchEntry{key, strings.ToLower(strings.Join([]string{key.ID, key.Tenant, key.Plan, key.Name}, " "))}
		position, exists := index.findPosition(key.Number)
		if exists {
			index.entries[position] = entry
		} else {
			index.entries = slices.Insert(index.entries, position, entry)
		}
	}
}

func (index *apiKeySearchIndex) findPosition(number int64) (position int, exists bool) {
	return slices.BinarySearchFunc(index.entries, number, func(entry apiKeySearchEntry, number int64) int { return cmp.Compare(entry.Number, number) })
}

// searchAPIKeys is [Store.ListAPIKeys] for a query with Search, BeforeNumber and Limit.
func (s *Store) searchAPIKeys(ctx context.Context, query APIKeyQuery) (matches []APIKey, err error) {
	index := &s.apiKeyIndex
	index.mu.Lock()
	defer index.mu.Unlock()
	changes, err := s.ReadAPIKeyChanges(ctx, index.version)
	if err != nil {
		return nil, err
	}
	index.applyChanges(changes)
	text := strings.ToLower(query.Search)
	end, _ := index.findPosition(query.BeforeNumber)
	for i := end - 1; i >= 0 && len(matches) < query.Limit; i-- {
		entry := &index.entries[i]
		if strings.Contains(entry.searchedText, text) && (query.Tenant == "" || entry.Tenant == query.Tenant) && (query.IncludeRevoked || entry.RevokedAt.IsZero()) {
			matches = append(matches, entry.APIKey)
		}
	}
	return matches, nil
}
