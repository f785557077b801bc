package redisstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/testenv"
)

// replyDroppingConn returns io.EOF instead of the reply to a script call that ran.
type replyDroppingConn struct {
	net.Conn
	dropReply bool
}

func (c *replyDroppingConn) Write(command []byte) (int, error) {
	c.dropReply = bytes.Contains(command, []byte("evalsha"))
	return c.Conn.Write(command)
}

func (c *replyDroppingConn) Read(reply []byte) (int, error) {
	n, err := c.Conn.Read(reply)
	if !c.dropReply || bytes.Contains(reply[:n], []byte("-ASK ")) || bytes.Contains(reply[:n], []byte("-MOVED ")) {
		return n, err
	}
	return 0, io.EOF
}

type replyDroppingHook struct{ failoverHook }

func (replyDroppingHook) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := next(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &replyDroppingConn{Conn: conn}, nil
	}
}

// assertLostReplyIsChargedOnce sends charge as a single command and as a pipeline, and
// drops the replies. Every server must have cached the script.
func assertLostReplyIsChargedOnce(t *testing.T, url string, charge bucket.Charge) {
	t.Helper()
	observer, s := openStore(t, url, longTimeout), openStore(t, url, longTimeout)
	s.stopRefresh()
	client := s.newClient()
	defer client.Close()
	if clusterClient, ok := client.(*redis.ClusterClient); ok {
		clusterClient.OnNewNode(func(node *redis.Client) { node.AddHook(replyDroppingHook{}) })
	} else {
		client.AddHook(replyDroppingHook{})
	}
	lossy := &Store{deployment: s.deployment, script: s.script, client: client}
	remaining := charge.Rule.Capacity
	for batchCount := 1; batchCount <= 2; batchCount++ {
		p := newPipeline()
		for i := range batchCount {
			p.add(batchKey{shard: s.getShard(charge.Key), isolationHash: uint64(i)}, operation{}, []bucket.Charge{charge})
			p.batches[i].encodeArgs(0)
		}
		lossy.executeBatches(t.Context(), p.batches)
		for _, b := range p.batches {
			if !errors.Is(b.err, io.EOF) && !errors.Is(b.err, errRedirectionFailed) {
				t.Errorf("%d batches: got the error %v, expected one that the store does not retry", batchCount, b.err)
			}
		}
		remaining -= int64(batchCount)
		assertRemaining(t, observer, charge, remaining)
	}
}

func TestLostReplyIsChargedOnce(t *testing.T) {
	t.Parallel()
	assertLostReplyIsChargedOnce(t, testenv.StartRedis(t).URL(), newHourlyCharges("a", 20)[0])
}
