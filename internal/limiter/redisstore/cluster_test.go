package redisstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/storetest"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/redisserver"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

var (
	dayNamespace     = bucket.NewNamespace(bucket.Tenant, "test:", "", ":{day}")
	addressNamespace = bucket.NewNamespace(bucket.Address, "test:", "ip:", "")
	cookieNamespace  = bucket.NewNamespace(bucket.Cookie, "test:", "cookie:", "")
)

func newChargeIn(namespace *bucket.Namespace, id any, limit int64) bucket.Charge {
	charge := newHourlyCharges(id, limit)[0]
	charge.Key.Namespace = namespace
	return charge
}

func assertRemaining(t *testing.T, s *Store, charge bucket.Charge, expected int64) {
	t.Helper()
	if got, err := s.Peek(t.Context(), charge); err != nil || got.Remaining != expected {
		t.Errorf("%s has %d left, expected %d (%v)", charge.Key.ID, got.Remaining, expected, err)
	}
}

func getStartupError(t *testing.T, url string) error {
	s, err := New(t.Context(), Options{URL: url, Timeout: longTimeout, Namespaces: testNamespaces, Log: slog.New(slog.DiscardHandler)})
	if err == nil {
		return s.Close()
	}
	return err
}

// runSuite runs the store conformance suite against url, with all buckets in one shard, like the
// buckets of one client.
func runSuite(t *testing.T, url string) {
	s := openStore(t, url, longTimeout)
	storetest.Run(t, func(t *testing.T) storetest.Take {
		namespace := bucket.NewNamespace(bucket.Address, "suite:", t.Name(), "")
		return func(now int64, charges ...bucket.Charge) bucket.Result {
			charges = append([]bucket.Charge(nil), charges...)
			for i := range charges {
				charges[i].Key.Namespace = namespace
			}
			return takeAt(t, s, now, charges)[0]
		}
	})
}

// testCluster is a Redis cluster that sequential subtests share, because it is slow to start.
type testCluster struct {
	*redisserver.Cluster
	url string
}

func startCluster(t *testing.T) testCluster {
	c := testenv.StartRedisCluster(t, "--requirepass", "hunter2", "--masterauth", "hunter2")
	return testCluster{c, "redis+cluster://:hunter2@" + c.Nodes[0].Address}
}

// findOwner returns the primary that s has assigned to key, and another primary.
func (c testCluster) findOwner(s *Store, key bucket.Key) (owner, other *redisserver.Server) {
	for _, server := range c.Nodes[:3] {
		if server.Address == s.getNode(s.getShard(key)).name {
			owner = server
		} else {
			other = server
		}
	}
	return owner, other
}

// findTenantOn returns the charges of a new tenant whose buckets are stored on server.
func (c testCluster) findTenantOn(t *testing.T, s *Store, server *redisserver.Server) []bucket.Charge {
	for i := 0; ; i++ {
		charges := newHourlyCharges(fmt.Sprint(t.Name(), i), 1000)
		if owner, _ := c.findOwner(s, charges[0].Key); owner == server {
			return charges
		}
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	t.Run("tags", c.testHashTags)
	t.Run("start", c.testStartup)
	t.Run("metering", func(t *testing.T) { runMetering(t, c.url, 4) })
	t.Run("concurrent lists", func(t *testing.T) { testConcurrentListsAreAtomic(t, c.url) })
	t.Run("readiness", c.testReadiness)
	t.Run("documented ACL", c.testDocumentedACL)
	t.Run("across shards", c.testAcrossShards)
	t.Run("partial migration", c.testPartialMigration)
	t.Run("migration under load", c.testMigrationUnderLoad)
	t.Run("lost reply", c.testLostReply)
	t.Run("the suite", func(t *testing.T) { runSuite(t, c.url) })
}

func (c testCluster) testHashTags(t *testing.T) {
	s, shares := openStore(t, c.url, longTimeout), map[*node]int{}
	for shard, tag := range hashTags() {
		name := appendKeyName(nil, newChargeIn(dayNamespace, "a", 1).Key, tag)
		if slot := c.Nodes[0].Client.ClusterKeySlot(t.Context(), string(name)).Val(); int(slot) != computeSlot(tag) {
			t.Errorf("slot of %s = %d, expected %d", name, slot, computeSlot(tag))
		}
		shares[s.getNode(shard)]++
	}
	for n, share := range shares {
		if share < 10 || share > 12 {
			t.Errorf("shard count of %s = %d, expected 10 to 12", n.name, share)
		}
	}
	// Every process, of any release, must use the same key name.
	key := bucket.Key{Namespace: bucket.NewNamespace(bucket.Tenant, "sentinel:v1:", "", ":api:1"), ID: "acme"}
	const expected = "sentinel:{21}:v1:822b33ad87c148a0a20a5ba7cd5ebcaa68d36a18e7aad165554903f52ca82757:api:1"
	if got := string(appendKeyName(nil, key, getHashTag(s.getShard(key)))); got != expected {
		t.Errorf("key name = %s, expected %s", got, expected)
	}
}

func (c testCluster) testStartup(t *testing.T) {
	if err := getStartupError(t, strings.Replace(c.url, "hunter2", "hunter3", 1)); err == nil ||
		!strings.Contains(err.Error(), "rejected the user name or password") || strings.Contains(err.Error(), "hunter") {
		t.Errorf("error = %v, expected a password error without the password", err)
	}
	last := c.Nodes[2] // the URL does not list this node
	require.NoError(t, last.Client.Do(t.Context(), "config", "set", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru").Err())
	if err := getStartupError(t, c.url); !errors.Is(err, errEvicts) || !strings.Contains(err.Error(), last.Address) {
		t.Errorf("with a primary that evicts: %v", err)
	}
	require.NoError(t, last.Client.ConfigSet(t.Context(), "maxmemory-policy", "noeviction").Err())
}

func (c testCluster) testAcrossShards(t *testing.T) {
	s := openStore(t, c.url, longTimeout)
	tenant, address := newChargeIn(dayNamespace, "mixed", 5), newChargeIn(addressNamespace, "mixed", 2)
	for i, expected := range []bucket.Result{{Allowed: true, Remaining: 1}, {Allowed: true}, {}, {}} {
		got := mustTake(t, s, []bucket.Charge{tenant, address})
		if got.Allowed != expected.Allowed || got.Remaining != expected.Remaining || got.Index != 1 || got.Allowed != (got.RetryAfter == 0) {
			t.Errorf("request %d: result = %+v, expected %+v", i, got, expected)
		}
	}
	assertRemaining(t, s, tenant, 3)

	var group sync.WaitGroup
	var admitted atomic.Int64
	for range 100 {
		group.Go(func() {
			if result, _ := s.Take(t.Context(), []bucket.Charge{newChargeIn(dayNamespace, "concurrent", 100), newChargeIn(addressNamespace, "concurrent", 25)}); result.Allowed {
				admitted.Add(1)
			}
		})
	}
	group.Wait()
	if admitted.Load() != 25 {
		t.Errorf("admitted count = %d, expected 25", admitted.Load())
	}
	assertRemaining(t, s, newChargeIn(dayNamespace, "concurrent", 100), 75) // no denied request was charged
}

func (c testCluster) testLostReply(t *testing.T) {
	assertLostReplyIsChargedOnce(t, c.url, newHourlyCharges("lost reply", 20)[0])

	// A new key in a migrating slot is redirected with ASK.
	s, charge := openStore(t, c.url, longTimeout), newHourlyCharges("lost reply after ASK", 20)[0]
	move := redisserver.SlotMigration{Slot: computeSlot(getHashTag(s.getShard(charge.Key)))}
	move.From, move.To = c.findOwner(s, charge.Key)
	require.NoError(t, move.Begin())
	assertLostReplyIsChargedOnce(t, c.url, charge)
	require.NoError(t, move.Finish())
}

func (c testCluster) testReadiness(t *testing.T) {
	s := openStore(t, c.url, longTimeout)
	for _, server := range c.Nodes {
		require.NoError(t, server.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
		assertNotReady(t, s, server.Address+": Redis is out of memory")
		require.NoError(t, server.Client.ConfigSet(t.Context(), "maxmemory", "0").Err())
		require.NoError(t, s.Ready(t.Context()))
	}
}

func (c testCluster) testDocumentedACL(t *testing.T) {
	for _, server := range c.Nodes {
		require.NoError(t, server.Client.ACLSetUser(t.Context(), "app", strings.Fields("on >pw ~test:* +evalsha +eval +time +get +mget +exists "+
			"+set +setrange +pttl +pexpire +del +info +cluster|slots +asking")...).Err())
	}
	s := openStore(t, "redis+cluster://app:pw@"+c.Nodes[0].Address, longTimeout)
	require.NoError(t, s.Ready(t.Context()))
	mustTake(t, s, newHourlyCharges("acl", 5))
}

func (c testCluster) testPartialMigration(t *testing.T) {
	s := openStore(t, c.url, longTimeout)
	unmigrated, migrated, fresh := newChargeIn(addressNamespace, "unmigrated", 9), newChargeIn(cookieNamespace, "migrated", 9), newChargeIn(addressNamespace, "fresh", 9)
	mustTake(t, s, []bucket.Charge{unmigrated, migrated})
	move := redisserver.SlotMigration{Slot: computeSlot(getHashTag(anonymousShard))}
	move.From, move.To = c.findOwner(s, unmigrated.Key)
	require.NoError(t, move.Begin())
	require.NoError(t, move.MigrateKeys(string(appendKeyName(nil, migrated.Key, getHashTag(anonymousShard)))))
	require.NoError(t, move.To.Client.ScriptFlush(t.Context()).Err())

	for _, charge := range []bucket.Charge{unmigrated, migrated, fresh} {
		mustTake(t, s, []bucket.Charge{charge})
	}
	assertRemaining(t, s, migrated, 7)
	assertRemaining(t, s, fresh, 8)
	require.NoError(t, s.Reset(t.Context(), fresh))
	assertRemaining(t, s, fresh, 9)

	// Keys on two nodes cannot be charged atomically, so the request waits.
	shortTimeoutStore := openStore(t, c.url, 200*time.Millisecond)
	if _, err := shortTimeoutStore.Take(context.Background(), []bucket.Charge{unmigrated, migrated}); !errors.Is(err, ErrTimeout) {
		t.Errorf("error = %v, expected ErrTimeout", err)
	}
	var group sync.WaitGroup
	group.Go(func() {
		if result, err := s.Take(t.Context(), []bucket.Charge{unmigrated, migrated}); !result.Allowed {
			t.Errorf("Take = %+v, %v, expected Allowed", result, err)
		}
	})
	err := move.Finish()
	group.Wait()
	require.NoError(t, err)
	assertRemaining(t, s, unmigrated, 6)
	assertRemaining(t, s, migrated, 6)
}

func (c testCluster) testMigrationUnderLoad(t *testing.T) {
	const tenants, highLimit, lowLimit = 100, 1_000_000, 20
	stores := []*Store{openStore(t, c.url, longTimeout), openStore(t, c.url, longTimeout)}
	requests := func(tenant int) [2][]bucket.Charge {
		id := fmt.Sprint("moving", tenant)
		return [2][]bucket.Charge{newHourlyCharges(id+"alone", highLimit), append(newHourlyCharges(id, highLimit), newChargeIn(dayNamespace, id, lowLimit))}
	}
	var (
		group    sync.WaitGroup
		moved    atomic.Bool
		admitted [tenants][2]atomic.Int64
	)
	for tenant := range tenants / 2 { // the other slots get their first keys during the migration
		mustTake(t, stores[0], requests(tenant)[0])
		admitted[tenant][0].Add(1)
	}
	for caller := range 2 * tenants {
		group.Go(func() {
			tenant := caller / 2
			for round := 0; round < lowLimit || !moved.Load(); round++ {
				for i, charges := range requests(tenant) {
					result, err := stores[caller%2].Take(context.Background(), charges)
					if err != nil {
						t.Error(err)
						return
					} else if result.Allowed {
						admitted[tenant][i].Add(1)
					}
				}
			}
		})
	}
	slots, err := c.MoveSlots(c.Nodes[0], c.Nodes[1])
	moved.Store(true)
	group.Wait()
	if err != nil || slots < 5 {
		t.Fatalf("migrated slot count = %d, error = %v, expected at least 5 slots", slots, err)
	}
	for tenant := range tenants {
		if got := admitted[tenant][1].Load(); got != lowLimit {
			t.Errorf("tenant %d: admitted count = %d, expected %d", tenant, got, lowLimit)
		}
		for i, charges := range requests(tenant) { // each admitted request was charged once, and no denied request was charged
			assertRemaining(t, stores[0], charges[0], highLimit-admitted[tenant][i].Load())
		}
	}
}

func TestClusterPrimaryFailure(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	dead := c.Nodes[0] // the only node in the URL
	replica, err := c.AddReplica(dead)
	require.NoError(t, err)
	s := openStore(t, c.url, longTimeout)
	lost, healthy := c.findTenantOn(t, s, dead), c.findTenantOn(t, s, c.Nodes[1])
	mustTake(t, s, lost)
	testenv.WaitUntil(t, "the charge is replicated", func() bool { return replica.Client.DBSize(t.Context()).Val() == 1 })

	// A node that reports that the cluster is down is not itself failing.
	unserved := computeSlot(getHashTag(s.getShard(healthy[0].Key)))
	require.NoError(t, c.Nodes[1].Client.ClusterDelSlots(t.Context(), unserved).Err())
	for range 2 * FailuresToOpen {
		if _, err := s.Take(t.Context(), healthy); err == nil || s.Breaker() != Closed {
			t.Fatalf("got %v, and the breaker is %s", err, s.Breaker())
		}
	}
	require.NoError(t, c.Nodes[1].Client.ClusterAddSlots(t.Context(), unserved).Err())
	testenv.WaitUntil(t, "the slot is served", func() bool { return canServe(s, healthy) })

	dead.Kill()
	testenv.WaitUntil(t, "its breaker opens", func() bool {
		_, err := s.Take(t.Context(), lost)
		return errors.Is(err, ErrCircuitOpen)
	})
	if !mustTake(t, s, healthy).Allowed || s.Breaker() == Closed || s.Ready(t.Context()) == nil {
		t.Error("a healthy node denied, or the failure does not show")
	}

	require.NoError(t, replica.Client.Do(t.Context(), "cluster", "failover", "takeover").Err())
	testenv.WaitUntil(t, "it is ready without traffic", func() bool { return s.Ready(t.Context()) == nil })
	testenv.WaitUntil(t, "the replica serves", func() bool { return canServe(s, lost) })
	assertRemaining(t, s, lost[0], 998)
	testenv.WaitUntil(t, "the breaker closes", func() bool { return s.Breaker() == Closed })
}

func canServe(s *Store, charges []bucket.Charge) bool {
	_, err := s.Take(context.Background(), charges)
	return err == nil
}
