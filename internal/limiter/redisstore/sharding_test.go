package redisstore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// startShardedProxy forwards commands to the Redis at upstream. While *sharded is true, it
// replaces a script call whose keys are in different slots with one that returns CROSSSLOT.
func startShardedProxy(t *testing.T, upstream string, sharded *atomic.Bool) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	forward := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", upstream)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(client, server) }()
		for reader := bufio.NewReader(client); ; {
			args, err := readCommand(reader)
			if err != nil {
				return
			}
			if sharded.Load() && isCrossSlotCall(args) {
				args = []string{"eval", "return redis.error_reply('CROSSSLOT Keys in request do not hash to the same slot')", "0"}
			}
			encoded := fmt.Appendf(nil, "*%d\r\n", len(args))
			for _, arg := range args {
				encoded = fmt.Appendf(encoded, "$%d\r\n%s\r\n", len(arg), arg)
			}
			_, _ = server.Write(encoded)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()
	return "redis://" + listener.Addr().String()
}

func readCommand(reader *bufio.Reader) (args []string, err error) {
	var count, size int
	_, err = fmt.Fscanf(reader, "*%d\n", &count)
	for err == nil && len(args) < count {
		_, sizeErr := fmt.Fscanf(reader, "$%d\n", &size)
		arg := make([]byte, size+2)
		_, readErr := io.ReadFull(reader, arg)
		args, err = append(args, string(arg[:size])), errors.Join(sizeErr, readErr)
	}
	return args, err
}

func isCrossSlotCall(args []string) bool {
	if !strings.HasPrefix(args[0], "eval") {
		return false
	}
	keyCount, _ := strconv.Atoi(args[2])
	slots := map[int]bool{}
	for _, key := range args[3 : 3+keyCount] {
		if _, rest, found := strings.Cut(key, "{"); found {
			key, _, _ = strings.Cut(rest, "}")
		}
		slots[computeSlot(key)] = true
	}
	return len(slots) > 1
}

func assertConcurrentLimitIsExact(t *testing.T, s *Store) {
	t.Helper()
	var group sync.WaitGroup
	var admitted atomic.Int64
	for caller := range 32 {
		group.Go(func() {
			for range 10 {
				result, err := s.Take(context.Background(), append(newHourlyCharges(caller, 7), newChargeIn(dayNamespace, caller, 9)))
				if err != nil {
					t.Error(err)
				} else if result.Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	group.Wait()
	if admitted.Load() != 32*7 || s.Breaker() != Closed {
		t.Errorf("admitted %d with the breaker %s, expected %d and closed", admitted.Load(), s.Breaker(), 32*7)
	}
}

func TestShardedProxyIsDetectedOnStartup(t *testing.T) {
	t.Parallel()
	var sharded atomic.Bool
	sharded.Store(true)
	server := testenv.StartRedis(t)
	s := openStore(t, startShardedProxy(t, server.Address, &sharded), longTimeout)
	if !s.useHashTags.Load() {
		t.Error("hash tags are not enabled after New")
	}
	require.NoError(t, s.Ready(t.Context()))
	assertConcurrentLimitIsExact(t, s)
}

func TestShardedProxyIsDetectedAfterStartup(t *testing.T) {
	t.Parallel()
	var sharded atomic.Bool
	server := testenv.StartRedis(t)
	url := startShardedProxy(t, server.Address, &sharded)
	resharded := openStore(t, url, longTimeout)
	sharded.Store(true)
	assertConcurrentLimitIsExact(t, resharded)

	server.Kill()
	startedWhileDown := openStore(t, startShardedProxy(t, server.Address, &sharded), longTimeout)
	server.Restart()
	mustTake(t, startedWhileDown, []bucket.Charge{newChargeIn(addressNamespace, "a", 5)})
	if keys := server.Client.Keys(t.Context(), "*").Val(); len(keys) != 1 || !strings.Contains(keys[0], "{anon}") {
		t.Errorf("keys after the first decision are %q, expected one with a hash tag", keys)
	}
}
