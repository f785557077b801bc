package journal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/memstore"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// process is a store and its journal, with a namespace of its own as in a separate process.
type process struct {
	*testing.T
	*Journal
	namespace *bucket.Namespace
	rule      bucket.Rule
}

// centuryQuota has a period that does not end during a test.
var centuryQuota = bucket.FixedQuota(100, 100*365*bucket.Day)

func startProcess(t *testing.T, path string, rule bucket.Rule) process {
	t.Helper()
	j, err := Open(path, memstore.New())
	require.NoError(t, err)
	return process{t, j, bucket.NewNamespace(bucket.Tenant, "sentinel:", "", ":api"), rule}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "counters.bin") }

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func (p process) newCharge(tenant string, cost int64) bucket.Charge {
	return bucket.Charge{Key: bucket.Key{Namespace: p.namespace, ID: tenant}, Rule: p.rule, Cost: cost}
}

func (p process) takeCost(tenant string, cost int64) {
	if result, err := p.store.Take(p.Context(), []bucket.Charge{p.newCharge(tenant, cost)}); err != nil || !result.Allowed {
		p.Fatalf("Take = %+v, %v, expected an admission", result, err)
	}
}

func (p process) saveAll() { require.NoError(p.T, p.SaveChanges(0)) }

func (p process) assertRemaining(tenant string, expected int64) {
	p.Helper()
	if result, _ := p.store.Peek(p.Context(), p.newCharge(tenant, 1)); result.Remaining != expected {
		p.Errorf("%s has %d remaining, expected %d", tenant, result.Remaining, expected)
	}
}

func TestRestartKeepsUsageUnderChangedLimit(t *testing.T) {
	for _, rule := range []bucket.Rule{centuryQuota, bucket.SlidingWindow(100, bucket.Day), bucket.Concurrency(100, bucket.Hour), bucket.TokenBucket(100*bucket.Micro, 1, 86_400)} {
		path := newPath(t)
		first := startProcess(t, path, rule)
		first.takeCost("acme-corporation", 30)
		first.takeCost("reset", 30)
		require.NoError(t, first.SaveChanges(minLifetime))
		first.takeCost("acme-corporation", 10)
		require.NoError(t, first.store.Reset(t.Context(), first.newCharge("reset", 1)))
		first.saveAll()

		rule.Capacity *= 2
		second := startProcess(t, path, rule)
		second.assertRemaining("acme-corporation", 160)
		second.assertRemaining("reset", 200)
		if bytes.Contains(readFile(t, path), []byte("acme")) {
			t.Error("the file contains a tenant's name")
		}
	}
}

func TestReservationSettlesOnceAcrossRestarts(t *testing.T) {
	path := newPath(t)
	reservation := &bucket.Reservation{ID: bucket.ReservationID{1}, Lifetime: bucket.Hour, Holds: []bucket.Hold{{Rule: centuryQuota, Estimate: 50, Cost: 20}}}
	first := startProcess(t, path, centuryQuota)
	first.takeCost("acme", 40)
	_, err := first.store.Reserve(t.Context(), reservation, []bucket.Charge{first.newCharge("acme", 50)}, make([]bucket.Usage, 1))
	require.NoError(t, err)
	first.saveAll()
	for _, expected := range []bool{true, false} {
		next := startProcess(t, path, centuryQuota)
		if settled, _ := next.store.Settle(t.Context(), reservation); settled != expected {
			t.Errorf("settled = %t, expected %t", settled, expected)
		}
		next.assertRemaining("acme", 40)
		next.saveAll()
	}
}

func TestProcessesKeepEachOthersUsage(t *testing.T) {
	path := newPath(t)
	a, b := startProcess(t, path, centuryQuota), startProcess(t, path, centuryQuota)
	a.takeCost("a", 10)
	a.takeCost("both", 90)
	b.takeCost("b", 20)
	b.takeCost("both", 1)
	a.saveAll()
	b.saveAll()
	next := startProcess(t, path, centuryQuota)
	next.assertRemaining("a", 90)
	next.assertRemaining("b", 80)
	next.assertRemaining("both", 10)

	require.NoError(t, next.store.Reset(t.Context(), next.newCharge("both", 1)))
	next.saveAll()
	startProcess(t, path, centuryQuota).assertRemaining("both", 100)
}

func TestCompactionBoundsFileSize(t *testing.T) {
	path := newPath(t)
	p, other := startProcess(t, path, centuryQuota), startProcess(t, path, centuryQuota)
	other.takeCost("other", 5)
	other.saveAll()
	for range 12 {
		for tenant := range 5000 {
			p.takeCost(strconv.Itoa(tenant), 1)
		}
		p.saveAll()
	}
	if size := len(readFile(t, path)); size > 2<<20 {
		t.Errorf("file size = %d bytes, expected at most 2 MiB", size)
	}
	other.takeCost("other", 5)
	other.saveAll()
	next := startProcess(t, path, centuryQuota)
	next.assertRemaining("4999", 88)
	next.assertRemaining("other", 90)
}

func TestDamagedFileIsReportedAndKept(t *testing.T) {
	path := newPath(t)
	p := startProcess(t, path, centuryQuota)
	p.takeCost("acme", 10)
	p.saveAll()
	intact := readFile(t, path)
	for offset := range intact {
		flipped := bytes.Clone(intact)
		flipped[offset] ^= 0x10
		for _, damaged := range [][]byte{flipped, intact[:offset]} {
			require.NoError(t, os.WriteFile(path, damaged, 0o600))
			_, err := Open(path, memstore.New())
			if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), path) || !bytes.Equal(readFile(t, path), damaged) {
				t.Fatalf("offset %d: error = %v, expected ErrDamaged with the path, and an unchanged file", offset, err)
			}
		}
	}

	p.takeCost("acme", 10)
	if err := p.SaveChanges(0); !errors.Is(err, ErrDamaged) {
		t.Errorf("SaveChanges error = %v, expected ErrDamaged", err)
	}
	require.NoError(t, os.WriteFile(path, append(intact, "an interrupted save"...), 0o600))
	startProcess(t, path, centuryQuota).assertRemaining("acme", 90)
	p.saveAll()
	startProcess(t, path, centuryQuota).assertRemaining("acme", 80)
}
