package journal

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/memstore"
)

// FuzzItems checks that items with a valid checksum are either reported as damaged, or load into a store
// that can be charged and exported, and loaded again.
func FuzzItems(f *testing.F) {
	namespace := bucket.NewNamespace(bucket.Tenant, "sentinel:", "", ":api")
	var charges []bucket.Charge
	for id, rule := range map[string]bucket.Rule{"a": centuryQuota, "b": bucket.TokenBucket(100*bucket.Micro, 1, 86400), "c": bucket.Concurrency(2, bucket.Day)} {
		charges = append(charges, bucket.Charge{Key: bucket.Key{Namespace: namespace, ID: id}, Rule: rule, Cost: 1})
	}
	// chargeAndExport loads items, applies each of charges, and returns the changed items.
	chargeAndExport := func(tb testing.TB, items []byte) (exported []byte, err error) {
		store, h := memstore.New(), header{}.addItems(items)
		store.SetSalt(h.Salt)
		err = readLiveItems(bytes.NewReader(slices.Concat(h.encode(), items, []byte("uncommitted"))), h, 0, func(item savedItem) error {
			if err := store.ImportItem(item.Item); err != nil {
				return errors.Join(ErrDamaged, err)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		for i := range charges {
			if _, err := store.Take(tb.Context(), charges[i:i+1]); err != nil {
				tb.Errorf("Take: %v", err)
			}
		}
		store.ExportChanges(0, func(item memstore.Item) {
			item.Expires = math.MaxInt64 / 2
			exported = appendItem(exported, savedItem{Item: item})
		})
		return exported, nil
	}
	seed, _ := chargeAndExport(f, nil)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, items []byte) {
		exported, err := chargeAndExport(t, items)
		if errors.Is(err, ErrDamaged) {
			return
		}
		if _, reloadErr := chargeAndExport(t, exported); err != nil || reloadErr != nil {
			t.Errorf("got the errors %v and %v, expected none", err, reloadErr)
		}
	})
}
