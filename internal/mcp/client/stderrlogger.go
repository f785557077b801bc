package client

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/mcp"
)

// stderrLogger logs a rate-limited sample of a child's stderr and non-protocol stdout. It stops at the
// first call, because servers print call arguments, which must not reach logs.
//
// Lines are logged at debug level, since many servers print long errors for the era probe. Startup
// lines are also buffered, and logged as warnings if the handshake fails or is slow.
type stderrLogger struct {
	session        *session
	secrets        []string
	limiter        *rate.Limiter
	skippedCount   atomic.Int64
	slowStartTimer *time.Timer

	mu           sync.Mutex
	startupLines []string // the most recent lines before the handshake
	isFlushed    bool
}

func newStderrLogger(s *session) *stderrLogger {
	const linesPerSecond, burst, slowStart = 1, 50, 5 * time.Second
	l := &stderrLogger{session: s, secrets: collectSecrets(s.server.config.ForAccount(s.conn.owner)), limiter: rate.NewLimiter(linesPerSecond, burst)}
	l.slowStartTimer = time.AfterFunc(slowStart, l.flushStartupLines)
	return l
}

func (l *stderrLogger) close() {
	l.slowStartTimer.Stop()
	l.flushStartupLines()
}

func (l *stderrLogger) flushStartupLines() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session.handshake.Load() == nil {
		for _, line := range l.startupLines {
			l.logLine(slog.LevelWarn, line)
		}
	}
	l.startupLines, l.isFlushed = nil, true
}

func (l *stderrLogger) readStderr(stderr io.Reader) {
	lines := mcp.NewLineReader(stderr, func() int { return 8 << 10 })
	for {
		line, err := lines.Next()
		if _, oversize := errors.AsType[*mcp.OversizeError](err); oversize {
			l.skippedCount.Add(1)
		} else if err != nil {
			return
		} else {
			l.recordLine(line)
		}
	}
}

func (l *stderrLogger) recordLine(line []byte) {
	const maxStartupLines, maxBytes = 20, 8 << 10
	if l.session.isUsed.Load() {
		return
	}
	if len(line) > maxBytes { // truncation could leave part of a secret unredacted
		l.skippedCount.Add(1)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	starting := l.session.handshake.Load() == nil
	if starting && l.isFlushed {
		l.logLine(slog.LevelWarn, string(line))
		return
	}
	if starting {
		l.startupLines = append(l.startupLines[max(len(l.startupLines)-maxStartupLines+1, 0):], string(line))
	}
	l.logLine(slog.LevelDebug, string(line))
}

func (l *stderrLogger) logLine(level slog.Level, line string) {
	log := l.session.server.log
	if !log.Enabled(context.Background(), level) {
		return
	}
	if !l.limiter.Allow() {
		l.skippedCount.Add(1)
		return
	}
	attributes := []any{"line", sanitizeLine(line, l.secrets)}
	if skipped := l.skippedCount.Swap(0); skipped > 0 {
		attributes = append(attributes, "skipped", skipped)
	}
	log.Log(context.Background(), level, "tool server output", attributes...)
}
