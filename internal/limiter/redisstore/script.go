package redisstore

import (
	"context"
	"embed"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/config/redisurl"
)

//go:embed lua
var scriptFiles embed.FS

var getScriptSource = sync.OnceValue(func() string { return expandIncludes("main.lua") })

// expandIncludes returns the script file name, with each line "-- include FILE" replaced by that file.
func expandIncludes(name string) string {
	text, err := scriptFiles.ReadFile("lua/" + name)
	if err != nil {
		panic(err) // an embedded file includes one that does not exist
	}
	var source strings.Builder
	for line := range strings.Lines(string(text)) {
		if included, isInclude := strings.CutPrefix(strings.TrimSpace(line), "-- include "); isInclude {
			line = expandIncludes(included)
		}
		source.WriteString(line)
	}
	return source.String()
}

var errRedirectionFailed = errors.New("no reply from the node that the Redis cluster redirected the command to")

// script contains command arguments, which are converted to interfaces only once.
type script struct{ source, hash any }

func newScript(source string) script { return script{source, redis.NewScript(source).Hash()} }

// noRetryCmd is a command that go-redis does not resend after a connection error, since
// Redis may have run it. The cluster client still follows MOVED and ASK.
type noRetryCmd struct{ *redis.Cmd }

func (noRetryCmd) NoRetry() bool { return true }

// executeBatches runs the script on encoded batches, and sets the outcomes or the error of each.
func (s *Store) executeBatches(ctx context.Context, batches []*batch) {
	s.runScript(ctx, batches)
	var reencoded []*batch
	for _, b := range batches {
		if storeTime, isClockError := errors.AsType[clockError](b.err); isClockError {
			s.clockOffset.Store(int64(storeTime) - time.Now().UnixMicro())
			b.encodeArgs(int64(storeTime))
			reencoded = append(reencoded, b)
		}
	}
	if len(reencoded) > 0 {
		s.runScript(ctx, reencoded)
	}
}

// runScript sends batches with the script's hash, and then with its source if Redis does not have it.
func (s *Store) runScript(ctx context.Context, batches []*batch) {
	s.sendScript(ctx, batches, "evalsha", s.script.hash)
	var notRun []*batch
	for _, b := range batches {
		if errors.Is(b.err, ErrNoScript) {
			notRun = append(notRun, b)
		}
	}
	if len(notRun) > 0 {
		s.sendScript(ctx, notRun, "eval", s.script.source) // EVAL also caches the script
	}
}

func (s *Store) sendScript(ctx context.Context, batches []*batch, commandName, script any) {
	newCommand := func(b *batch) noRetryCmd {
		b.args[0], b.args[1] = commandName, script
		return noRetryCmd{redis.NewCmd(ctx, b.args...)}
	}
	if len(batches) == 1 {
		command := newCommand(batches[0])
		command.SetErr(s.client.Process(ctx, command))
		s.readReply(batches[0], command)
		return
	}
	pipe, commands := s.client.Pipeline(), make([]noRetryCmd, len(batches))
	for i, b := range batches {
		commands[i] = newCommand(b)
		_ = pipe.Process(ctx, commands[i]) // it only queues the command
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	for i, b := range batches {
		s.readReply(b, commands[i])
		// If the connection fails after a cluster pipeline followed a redirection, the command
		// keeps the redirection as its error although it may have run. It must not be retried.
		if isRedirection(b.err) {
			b.err = errRedirectionFailed
		}
	}
}

func (s *Store) readReply(b *batch, command noRetryCmd) {
	value, err := command.Result()
	b.err = b.decodeReply(value)
	// A pipeline that fails also sets its error on commands that already have a reply.
	if b.err != nil && err != nil {
		b.err = s.handleCommandError(err)
	}
}

// handleCommandError updates the topology state of s from err, and returns the error to report to the
// caller.
func (s *Store) handleCommandError(err error) error {
	if storeTime, isClockError := parseClockError(err); isClockError {
		return storeTime
	}
	switch {
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		return ErrNoScript
	case isCrossSlotError(err):
		s.enableHashTags()
		return errCrossSlot
	case isSlotMoving(err) && s.deployment.Topology != redisurl.Cluster:
		return errIsCluster
	}
	s.topologyStale.Store(true)
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return ErrTimeout
	}
	return err
}
