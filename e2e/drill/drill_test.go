//go:build drill

// Package drill_test applies load to three replicas, injects one fault at a time, and checks the
// invariants. scripts/drill runs it.
package drill_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/postgresserver"
)

func TestMain(m *testing.M) { harness.Main(m) }

// drill is one set of servers under load.
type drill struct {
	t        *testing.T
	testEnv  *harness.TestEnv
	tools    *harness.ToolServer
	replicas []*harness.Server
	balancer *harness.Balancer
	load     *load
	phases   []phase
	// generation is the number of the configuration in the files.
	generation int
}

// phase is the interval from the start of one fault until every replica has recovered.
type phase struct {
	name                 string
	start, faultEnd, end time.Time
}

func TestDrill(t *testing.T) {
	t.Run("one Redis", func(t *testing.T) {
		redis := testenv.StartRedis(t)
		database := startPostgres(t)
		d := startDrill(t, redis.URL(), database.URL)
		d.runPhase(repeatedReload, d.reloadRepeatedly)
		d.runPhase(rollingRestart, d.restartEachReplica)
		d.runPhase("Kill a replica", func() { d.replaceReplica(0, d.replicas[0].Kill) })
		d.runPhase("Freeze a replica for 5 s", d.freezeReplica)
		d.runPhase("Restart PostgreSQL", func() { d.requireNoError(database.Restart()) })
		d.runPhase("Kill PostgreSQL for 8 s", func() {
			d.requireNoError(database.Kill())
			d.requestReload() // must be applied when PostgreSQL is back
			time.Sleep(8 * time.Second)
			d.requireNoError(database.Restart())
		})
		d.runPhase("Freeze Redis for 5 s", func() {
			defer redis.Freeze()()
			time.Sleep(5 * time.Second)
		})
		d.checkInvariants(noLostWrites)
	})
	t.Run("hooks", runHookDrill)
	t.Run("PostgreSQL failover", func(t *testing.T) {
		runPostgresFailover(t, "Kill the PostgreSQL primary", (*postgresserver.Server).Kill)
	})
	t.Run("PostgreSQL hang", func(t *testing.T) {
		runPostgresFailover(t, "Freeze the PostgreSQL primary", (*postgresserver.Server).Freeze)
	})
	t.Run("failover", func(t *testing.T) {
		group := testenv.StartRedisGroup(t)
		d := startDrill(t, group.URL(), startPostgres(t).URL)
		d.runPhase("Kill the Redis primary", func() { d.requireNoError(group.FailOver()) })
		d.checkInvariants(mayLoseWrites)
	})
	t.Run("switchover", func(t *testing.T) {
		group := testenv.StartRedisGroup(t)
		d := startDrill(t, group.URL(), startPostgres(t).URL)
		d.runPhase("SENTINEL FAILOVER", func() { d.requireNoError(group.SwitchOver()) })
		d.checkInvariants(mayLoseWrites)
	})
	t.Run("cluster", func(t *testing.T) {
		cluster := testenv.StartRedisCluster(t)
		d := startDrill(t, cluster.URL(), startPostgres(t).URL)
		d.runPhase("Migrate slots between cluster nodes", func() {
			moved := 0
			for i, from := range cluster.Nodes {
				slots, err := cluster.MoveSlots(from, cluster.Nodes[(i+1)%len(cluster.Nodes)])
				d.requireNoError(err)
				moved += slots
			}
			fmt.Printf("%d slots were moved.\n", moved)
			if moved == 0 {
				t.Error("got 0 migrated slots, expected at least 1")
			}
		})
		d.checkInvariants(noLostWrites)
	})
}

// runPostgresFailover applies stopPrimary to a primary with a synchronous standby, and promotes the standby.
func runPostgresFailover(t *testing.T, phaseName string, stopPrimary func(*postgresserver.Server) error) {
	primary := startPostgres(t)
	standby, err := primary.StartSynchronousStandby()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(standby.Close)
	d := startDrill(t, testenv.StartRedis(t).URL(), strings.Replace(primary.URL, primary.Address, primary.Address+","+standby.Address, 1))
	d.runPhase(phaseName, func() {
		d.requireNoError(stopPrimary(primary.Server))
		d.requireNoError(standby.Promote())
	})
	d.checkInvariants(noLostWrites)
}

// The phases in which no request may fail.
const (
	rollingRestart = "Restart each replica"
	repeatedReload = "Reload each replica 5 times"
)

// startPostgres starts a server with synchronous_commit off, so that a crash or a failover loses any commit
// for which Sentinel did not request a flush.
func startPostgres(t *testing.T) *testenv.Postgres {
	return testenv.StartPostgres(t, "synchronous_commit=off")
}

func startDrill(t *testing.T, redisURL, databaseURL string) *drill {
	d := &drill{t: t, tools: harness.NewToolServer(t, "read", "send", "erase", "book", "mail", "probe")}
	d.testEnv = harness.NewTestEnv(t, "SENTINEL_SERVICE_TOKEN="+serviceToken, "SENTINEL_REDIS_URL="+redisURL,
		"SENTINEL_RATE_LIMIT_PER_MINUTE=10000000", "SENTINEL_MAX_ACTIVE_RUNS=1000000", "SENTINEL_MAX_RETAINED_RUNS=1000000").
		WithTenants().WithDatabase(databaseURL)
	d.writeConfiguration()
	d.replicas = d.testEnv.ServeReplicas(3)
	d.balancer = d.testEnv.StartBalancer(d.replicas...)
	d.load = startLoad(t, d.balancer.Server)
	d.runPhase("No fault", func() { d.load.waitForProgress(t) })
	return d
}

func (d *drill) requireNoError(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// runPhase calls fault, and waits until every replica recovers without intervention.
func (d *drill) runPhase(name string, fault func()) {
	p := phase{name: name, start: time.Now()}
	fault()
	p.faultEnd = time.Now()
	for _, replica := range d.replicas {
		d.waitForRecovery(replica)
	}
	p.end = time.Now()
	d.phases = append(d.phases, p)
	time.Sleep(2 * time.Second) // load without a fault
}

func (d *drill) waitForRecovery(replica *harness.Server) {
	testenv.WaitUntil(d.t, "a replica serves with the latest configuration", func() bool {
		if replica.Do(http.MethodGet, "/readyz", "", "").Text("status") != "ready" {
			return false
		}
		return callInNewRun(replica, "read") == "ok" && strings.Contains(callInNewRun(replica, "probe"), formatProbeRule(d.generation))
	})
}

func callInNewRun(replica *harness.Server, tool string) string {
	opened := replica.Do(http.MethodPost, "/runs", harness.TokenB, `{}`)
	return replica.NewAgent(opened.Text("token")).Call(tool, formatRunArguments(opened.Text("run_id")))
}

// excludeReplica routes requests to every replica except index i, as after a failed health check.
func (d *drill) excludeReplica(i int) {
	d.balancer.SetReplicas(d.replicas[(i+1)%3], d.replicas[(i+2)%3])
}

func (d *drill) replaceReplica(i int, end func()) {
	end()
	d.excludeReplica(i)
	d.replicas[i] = d.testEnv.Serve()
	d.balancer.SetReplicas(d.replicas...)
}

func (d *drill) restartEachReplica() {
	for i, replica := range d.replicas {
		d.replaceReplica(i, func() {
			code := make(chan int)
			go func() { code <- replica.Stop() }()
			testenv.WaitUntil(d.t, "/readyz fails", func() bool { return replica.Do(http.MethodGet, "/readyz", "", "").Status != http.StatusOK })
			time.Sleep(500 * time.Millisecond) // simulates the health check interval of a load balancer
			d.excludeReplica(i)
			if <-code != 0 {
				d.t.Error("got a non-zero exit code from a replica, expected 0")
			}
		})
	}
}

func (d *drill) freezeReplica() {
	frozen, resumeAt := d.replicas[1].Cmd.Process, time.Now().Add(5*time.Second)
	d.requireNoError(frozen.Signal(syscall.SIGSTOP))
	defer d.balancer.SetReplicas(d.replicas...)
	defer func() { d.requireNoError(frozen.Signal(syscall.SIGCONT)) }()
	d.excludeReplica(1)
	d.waitForRecovery(d.replicas[0]) // must recover even if the frozen replica holds the write lock
	time.Sleep(time.Until(resumeAt))
}
