package store

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/testenv"
)

// faultProxy is a TCP proxy between a store and PostgreSQL. It counts the store's
// writes, and can inject a fault at the next commit.
type faultProxy struct {
	writeCount atomic.Int64
	fault      atomic.Pointer[func(commit []byte, server net.Conn)]
}

func startFaultProxy(t *testing.T, b testDatabase) (*faultProxy, testDatabase) {
	w, location := new(faultProxy), must(url.Parse(b.location))
	listener, upstream := must(net.Listen("tcp", "127.0.0.1:0")), location.Host
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go w.relayConnection(client, upstream)
		}
	}()
	location.Host = listener.Addr().String()
	return w, testDatabase{t, location.String()}
}

// commitName is pgx's name for the prepared COMMIT statement.
var commitName = fmt.Appendf(nil, "stmtcache_%.24x", sha256.Sum256([]byte("COMMIT")))

func (w *faultProxy) relayConnection(client net.Conn, upstream string) {
	defer client.Close()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	for buffer := make([]byte, 1<<20); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		w.writeCount.Add(1)
		if bytes.Contains(buffer[:n], commitName) {
			if fault := w.fault.Swap(nil); fault != nil {
				client.Close()
				(*fault)(buffer[:n], server)
				return
			}
		}
		_, _ = server.Write(buffer[:n])
	}
}

func (w *faultProxy) injectCommitFault(fault func(commit []byte, server net.Conn)) {
	w.fault.Store(&fault)
}

// deliverCommit forwards commit to server, and discards the response.
func deliverCommit(commit []byte, server net.Conn) {
	must(server.Write(commit))
	time.Sleep(50 * time.Millisecond) // the client usually reconnects before the commit completes
}

func TestCommitRoundTripCount(t *testing.T) {
	t.Parallel()
	w, b := startFaultProxy(t, databaseFactories["postgres"](t))
	s := stopBackgroundSequencing(b.mustOpenStore())
	currentRun := commitCall(s, commitCall(s, ensureDefaultRun(s, "a"), run.Untrusted), run.Untrusted)
	before := w.writeCount.Load()
	commitCall(s, currentRun, run.Untrusted)
	assertEqual(t, w.writeCount.Load()-before, 2*2)
}

func TestUnacknowledgedCommitAppliedOnce(t *testing.T) {
	t.Parallel()
	w, b := startFaultProxy(t, databaseFactories["postgres"](t))
	s := stopBackgroundSequencing(b.mustOpenStore())
	currentRun := commitCall(s, ensureDefaultRun(s, "a"), run.Untrusted)
	for name, fault := range map[string]func([]byte, net.Conn){"lost": func([]byte, net.Conn) {}, "delivered": deliverCommit} {
		grantAdmission := newAdmission(currentRun)
		grantAdmission.ApprovalID = must(requestApproval(s, currentRun, name))
		must(s.ResolveApproval(t.Context(), grantAdmission.ApprovalID, ApprovalResponse{Resolution: run.Approved, By: run.Operator}))
		must(s.CommitDecision(t.Context(), newAdmission(currentRun)))
		before := must(s.VerifyAuditLog(t.Context(), nil, nil)).Head.EventID

		w.injectCommitFault(fault)
		assertEqual(t, commitChainedDecision(s, grantAdmission), before+1)
		assertEqual(t, w.fault.Load(), nil)
		assertEqual(t, must(s.VerifyAuditLog(t.Context(), nil, nil)).Head.EventID, before+1)
		_, err := s.CommitDecision(t.Context(), grantAdmission)
		assertErrorIs(t, err, ErrStale)
	}

	// The outcome of a commit without events cannot be determined, so it is not retried.
	openRun(s, Task{})
	w.injectCommitFault(deliverCommit)
	_, err := s.OpenRun(t.Context(), Task{Tenant: "a", MaxActive: 9})
	assertErrorContains(t, err, "commit outcome is unknown")
	mustSucceed(s.RecordApproverHeartbeat(t.Context()))
	assertEqual(t, must(s.GetUsage(t.Context(), account.ID{Tenant: "a"})).ActiveRuns <= 2, true)
}

func TestStalledReplicaLosesWriteLock(t *testing.T) {
	t.Parallel()
	for name, sent := range map[string]func([]byte) []byte{
		"between pipelines": func([]byte) []byte { return nil },
		"within a pipeline": func(commit []byte) []byte {
			before, _, _ := bytes.Cut(commit, commitName)
			return before
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := databaseFactories["postgres"](t)
			w, b := startFaultProxy(t, direct)
			s, other := b.mustOpenStore(), direct.mustOpenStore()
			currentRun := commitCall(s, ensureDefaultRun(s, "a"), 0)
			stalled := make(chan struct{})
			w.injectCommitFault(func(commit []byte, server net.Conn) {
				must(server.Write(sent(commit)))
				close(stalled)
				<-t.Context().Done()
			})
			var group sync.WaitGroup
			group.Go(func() { commitCall(s, currentRun, 0) })
			<-stalled
			commitCall(other, currentRun, 0)
			group.Wait()
			assertEqual(t, must(other.VerifyAuditLog(t.Context(), nil, nil)).Head.EventID, 6)
		})
	}
}

func TestCommitsSurvivePostgresCrash(t *testing.T) {
	t.Parallel()
	// With these settings alone, the last ten seconds of commits would be only in memory.
	server := testenv.StartPostgres(t, "synchronous_commit=off", "wal_writer_delay=10s", "default_transaction_isolation=serializable")
	b := testDatabase{t, server.URL}
	s, other := b.mustOpenStore(), b.mustOpenStore()
	currentRun := commitCall(s, ensureDefaultRun(s, "a"), run.Untrusted)
	var group sync.WaitGroup
	for _, process := range []*Store{s, other} {
		group.Go(func() {
			for range 10 {
				commitCall(process, currentRun, 0)
			}
		})
	}
	group.Wait()
	mustSucceed(server.Kill())
	testenv.WaitUntil(t, "PostgreSQL starts", func() bool { return server.Restart() == nil })
	// Neither the first read nor the first write fails, although their connections are broken.
	assertEqual(t, must(s.VerifyAuditLog(t.Context(), nil, nil)).Head.EventID, 42)
	assertEqual(t, commitChainedDecision(s, newAdmission(currentRun)), 43)

	mustSucceed(server.Freeze())
	group.Go(func() {
		if _, err := other.GetVersions(t.Context()); !isTransient(err) {
			t.Errorf("a read of a frozen server: %v", err)
		}
	})
	if _, err := s.CommitDecision(t.Context(), newAdmission(currentRun)); !isTransient(err) {
		t.Errorf("a write to a frozen server: %v", err)
	}
	group.Wait()
	mustSucceed(server.Thaw())
	testenv.WaitUntil(t, "the store is ready", func() bool { return s.CheckReadiness(t.Context()) == nil })
	assertEqual(t, commitChainedDecision(other, newAdmission(currentRun)), 44)
}

func TestExpiryUsesDatabaseClock(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-48 * time.Hour, 48 * time.Hour} {
		b := databaseFactories["postgres"](t)
		b.exec(`CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz
			RETURN pg_catalog.clock_timestamp() + interval '` + skew.String() + `'`)
		b.location += "&search_path=public,pg_catalog"
		s := b.mustOpenStore()
		currentRun := ensureDefaultRun(s, "a")
		must(requestApproval(s, currentRun, "one"))
		mustSucceed(s.RecordApproverHeartbeat(t.Context()))
		mustSucceed(s.OpenSession(t.Context(), mcp.Session{ID: "s", Tenant: "a"}))
		task := openRun(s, Task{})

		reader := b.mustOpenStore()
		mustSucceed(reader.DeleteExpiredRows(t.Context()))
		mustSucceed(reader.ExpireRuns(t.Context(), time.Hour))
		mustSucceed(reader.PruneAuditLog(t.Context(), time.Now().Add(-time.Hour)))
		assertEqual(t, must(reader.GetUsage(t.Context(), account.ID{Tenant: "a"})), Usage{ActiveRuns: 1, Sessions: 1, Approvals: 1})
		assertEqual(t, len(must(reader.ListApprovals(t.Context()))), 1)
		assertEqual(t, must(reader.VerifyAuditLog(t.Context(), nil, nil)).Checkpoint.EventID, 0)
		assertEqual(t, time.Until(task.StartedAt).Round(time.Hour), skew)
	}
}
