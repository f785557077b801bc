package redisstore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func assertNotReady(t *testing.T, s *Store, expected string) {
	t.Helper()
	if err := s.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), expected) || DescribeCause(err) == "" {
		t.Errorf("Ready returned %v, expected a known cause and the text %q", err, expected)
	}
}

func TestReadyReportsWhyDecisionsFail(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	primary := testenv.StartRedis(t)
	s := openStore(t, server.URL(), longTimeout)
	run := func(command string) {
		var args []any
		for arg := range strings.FieldsSeq(command) {
			args = append(args, arg)
		}
		require.NoError(t, server.Client.Do(t.Context(), args...).Err())
	}
	const allowAll = "acl setuser default +@all allkeys"
	for _, test := range []struct{ fault, repair, expected string }{
		{"config set maxmemory 1", "config set maxmemory 0", "out of memory"},
		{"config set min-replicas-to-write 1", "config set min-replicas-to-write 0", "too few replicas"},
		{"replicaof " + strings.Replace(primary.Address, ":", " ", 1), "replicaof no one", "read-only replica"},
		{"acl setuser default -time", allowAll, "command TIME"},
		{"acl setuser default -get", allowAll, "ACL denies"},
		{"acl setuser default -mget", allowAll, "command MGET"},
		{"acl setuser default -exists", allowAll, "command EXISTS"},
		{"acl setuser default -set", allowAll, "command SET:"},
		{"acl setuser default -setrange", allowAll, "command SETRANGE"},
		{"acl setuser default -evalsha", allowAll, "ACL denies"},
		{"acl setuser default resetkeys ~test:" + strings.Repeat("?", 64), allowAll, "ACL denies"}, // only the first namespace
	} {
		run(test.fault)
		assertNotReady(t, s, test.expected)
		run(test.repair)
		require.NoError(t, s.Ready(t.Context()))
	}
	if count := server.Client.DBSize(t.Context()).Val(); count != 0 {
		t.Errorf("the probes left %d keys", count)
	}
	run("acl setuser default -del -ping -info")
	require.NoError(t, s.Ready(t.Context()))
}

func TestReadyReportsFailedPersistence(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "--save", "3600 1")
	s := openStore(t, server.URL(), longTimeout)
	dir := server.Client.ConfigGet(t.Context(), "dir").Val()["dir"]
	require.NoError(t, os.Mkdir(filepath.Join(dir, "dump.rdb"), 0o700)) // the snapshot cannot replace a directory
	require.NoError(t, server.Client.BgSave(t.Context()).Err())
	testenv.WaitUntil(t, "the snapshot fails", func() bool { return s.Ready(t.Context()) != nil })
	assertNotReady(t, s, "cannot persist")
}
