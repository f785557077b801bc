package redisserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Slots is the number of hash slots in a cluster.
const Slots = 16384

// Cluster is a Redis Cluster of three primaries. While one primary is down, the other primaries keep
// serving their slots.
type Cluster struct {
	// Nodes contains the three primaries, followed by any replicas.
	Nodes []*Server

	program, dir string
	args         []string
}

// StartCluster starts a cluster whose nodes run program under dir, with args added to each command
// line.
func StartCluster(program, dir string, args ...string) (*Cluster, error) {
	const primaries = 3
	c, ctx := &Cluster{program: program, dir: dir, args: args}, context.Background()
	for i := range primaries {
		node, err := c.addNode(func(node *Server) error {
			return errors.Join(node.Client.Do(ctx, "cluster", "set-config-epoch", i+1).Err(),
				node.Client.ClusterAddSlotsRange(ctx, i*Slots/primaries, (i+1)*Slots/primaries-1).Err())
		})
		if err != nil {
			c.Kill()
			return nil, err
		}
		c.Nodes = append(c.Nodes, node)
	}
	if err := c.waitForConvergence(); err != nil {
		c.Kill()
		return nil, err
	}
	return c, nil
}

// addNode starts a node, calls prepare on it, and joins it to the cluster with CLUSTER MEET.
func (c *Cluster) addNode(prepare func(*Server) error) (*Server, error) {
	node, err := Start(c.program, c.dir, append([]string{
		"--cluster-enabled", "yes", "--cluster-port", AnyPort, "--repl-diskless-sync-delay", "0",
		"--cluster-config-file", fmt.Sprint(len(c.Nodes), ".conf"), "--dbfilename", fmt.Sprint(len(c.Nodes), ".rdb"),
		"--cluster-require-full-coverage", "no", "--cluster-allow-replica-migration", "no",
	}, c.args...)...)
	if err != nil {
		return nil, err
	}
	err = prepare(node)
	for _, other := range c.Nodes {
		host, port, _ := net.SplitHostPort(node.Address)
		err = errors.Join(err, other.Client.Do(context.Background(), "cluster", "meet", host, port, node.SecondPort).Err())
	}
	if err != nil {
		node.Kill()
	}
	return node, err
}

func (c *Cluster) waitForConvergence() error {
	return waitUntil("the cluster's nodes agree", func() bool {
		return !slices.ContainsFunc(c.Nodes, func(node *Server) bool {
			ctx := context.Background()
			info, known := node.Client.ClusterInfo(ctx).Val(), node.Client.ClusterNodes(ctx).Val()
			return !strings.Contains(info, "cluster_state:ok") || !strings.Contains(info, fmt.Sprint("cluster_slots_ok:", Slots)) ||
				strings.Count(known, "\n") != len(c.Nodes) || strings.Contains(known, "handshake")
		})
	})
}

// AddReplica adds a replica of primary, and returns it after the initial sync.
func (c *Cluster) AddReplica(primary *Server) (*Server, error) {
	replica, err := c.addNode(func(*Server) error { return nil })
	if err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, replica)
	if err := c.waitForConvergence(); err != nil {
		return nil, err
	}
	if err := replica.Client.ClusterReplicate(context.Background(), primary.ID()).Err(); err != nil {
		return nil, err
	}
	return replica, waitUntil("the replica has the data", replica.isReplicating)
}

// URL returns the cluster's redis_url.
func (c *Cluster) URL() string { return "redis+cluster://" + joinAddresses(c.Nodes) }

// Kill kills the process of every node.
func (c *Cluster) Kill() {
	for _, node := range c.Nodes {
		node.Kill()
	}
}

// ID returns the cluster node ID of s, from CLUSTER MYID.
func (s *Server) ID() string { return s.Client.ClusterMyID(context.Background()).Val() }

// MoveSlots migrates every non-empty slot on the primary from to the primary to, one key at a time,
// while the cluster serves requests. It returns the number of slots migrated.
func (c *Cluster) MoveSlots(from, to *Server) (int, error) {
	ctx, used := context.Background(), map[int64]bool{}
	keys, err := from.Client.Keys(ctx, "*").Result()
	if err != nil {
		return 0, err
	}
	slots, err := from.Client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
		for _, key := range keys {
			pipeline.ClusterKeySlot(ctx, key)
		}
		return nil
	})
	for _, reply := range slots {
		slot := reply.(*redis.IntCmd).Val()
		if err == nil && !used[slot] {
			used[slot] = true
			move := SlotMigration{int(slot), from, to}
			if err = move.Begin(); err == nil {
				err = move.Finish()
			}
		}
	}
	return len(used), err
}

// SlotMigration is the migration of one slot from one primary to another.
type SlotMigration struct {
	Slot     int
	From, To *Server
}

// Begin marks the slot as migrating on m.From and as importing on m.To. It migrates no key.
func (m SlotMigration) Begin() error {
	return errors.Join(m.setSlot(m.To, "importing", m.From), m.setSlot(m.From, "migrating", m.To))
}

// MigrateKeys moves the keys names to the target node.
func (m SlotMigration) MigrateKeys(names ...string) error {
	host, port, _ := net.SplitHostPort(m.To.Address)
	command := []any{"migrate", host, port, "", 0, waitTimeout.Milliseconds()}
	if password := m.To.Client.Options().Password; password != "" {
		command = append(command, "auth", password)
	}
	command = append(command, "keys")
	for _, name := range names {
		command = append(command, name)
	}
	return m.From.Client.Do(context.Background(), command...).Err()
}

// Finish migrates the remaining keys, and assigns the slot to m.To.
func (m SlotMigration) Finish() error {
	for {
		keys, err := m.From.Client.ClusterGetKeysInSlot(context.Background(), m.Slot, 100).Result()
		if len(keys) > 0 {
			err = m.MigrateKeys(keys...)
		}
		if err != nil {
			return err
		} else if len(keys) == 0 {
			return errors.Join(m.setSlot(m.To, "node", m.To), m.setSlot(m.From, "node", m.To))
		}
	}
}

func (m SlotMigration) setSlot(on *Server, state string, other *Server) error {
	return on.Client.Do(context.Background(), "cluster", "setslot", m.Slot, state, other.ID()).Err()
}
