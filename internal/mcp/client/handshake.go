package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// handshakeResult is the negotiated protocol version and the server's description.
type handshakeResult struct {
	version     string
	description mcp.Description
}

func (r *handshakeResult) isModern() bool { return r != nil && r.version == mcp.ModernVersion }

// hasCapability reports whether the server declares the capability at path, such as "resources",
// "subscribe".
func (r *handshakeResult) hasCapability(path ...string) bool {
	return mcp.Declares(r.description.Capabilities, path...)
}

func newHandshakeResult(version string, result rawjson.Value) *handshakeResult {
	instructions, _ := result.Get("instructions").Text()
	return &handshakeResult{version, mcp.Description{Capabilities: mcp.WithoutTasks(result.Get("capabilities")), Instructions: instructions}}
}

// handshakeMode selects the requests that open a session.
type handshakeMode uint8

const (
	probeMode       handshakeMode = iota // server/discover, then initialize after a rejection or limits.probeTimeout
	legacyMode                           // initialize
	modernMode                           // server/discover, then initialize only after a rejection
	legacyFirstMode                      // initialize, then server/discover after a rejection
)

// openSession opens a session in the server's last known era. If wasLost is set, an HTTP server may
// have been replaced, so its era is probed again.
func (conn *connection) openSession(wasLost bool) (*session, error) {
	server := conn.server
	switch {
	case conn.era != anyEra:
		return conn.openSessionInEra(conn.era)
	case server.remote == nil && server.eraState.load() != singleEra:
		return conn.openSessionInEra(cmp.Or(conn.claimedEra.load(), legacyEra))
	}
	mode := probeMode
	if last := server.handshake.Load(); last.isModern() {
		mode = modernMode
	} else if last != nil && (!wasLost || server.remote == nil) {
		mode = legacyMode
	}
	session, err := conn.openSessionWithFallback(mode)
	switch {
	case err != nil:
	case server.remote != nil:
		server.eraState.recordDetection(session.isModern()) // legacy support is assumed until a legacy handshake fails
	case session.isModern() && mode != modernMode:
		return conn.reopenAsLegacy(session)
	}
	return session, err
}

// openSessionWithFallback opens a session in mode, and retries once if the failure suggests another
// mode.
func (conn *connection) openSessionWithFallback(mode handshakeMode) (*session, error) {
	for attempt := 1; ; attempt++ {
		session, err := newSession(conn)
		if err != nil {
			return nil, err
		}
		next, err := session.runHandshake(mode)
		if err == nil {
			return session, nil
		}
		if rejection, ok := errors.AsType[*mcp.Error](err); ok {
			err = newUnavailableError("the handshake was rejected with JSON-RPC error %d", rejection.Code())
		}
		session.cancel(err)
		<-session.closed // two instances of a server may be unable to run concurrently
		if next == mode || attempt == 2 || conn.ctx.Err() != nil {
			return nil, err
		}
		mode = next
	}
}

func (s *session) newHandshakeContext() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(s.ctx, s.server.limits.startupTimeout, newTimeoutError(s.server.limits.startupTimeout))
}

// runHandshake performs the handshake in mode. On failure, next is the mode to try on a new session.
func (s *session) runHandshake(mode handshakeMode) (next handshakeMode, err error) {
	ctx, cancel := s.newHandshakeContext()
	defer cancel()
	switch mode {
	case legacyMode:
		if err = s.sendInitialize(ctx); isRejection(err) {
			return probeMode, err
		}
		return mode, err
	case legacyFirstMode:
		// The server has started before, so a response timeout is treated as a rejection.
		shortCtx, cancel := context.WithTimeout(ctx, s.server.limits.startupTimeout/8)
		defer cancel()
		if err = s.sendInitialize(shortCtx); err == nil {
			return mode, nil
		}
		if !isRejection(err) {
			return modernMode, err
		}
		mode = modernMode
	}

	var discovered *handshakeResult
	var probeErr error
	probed := make(chan struct{})
	go func() {
		defer close(probed)
		discovered, probeErr = s.sendDiscover(ctx)
	}()
	var probeExpired <-chan time.Time
	if mode == probeMode {
		probeExpired = time.After(s.server.limits.probeTimeout)
	}
	select {
	case <-probed:
		switch {
		case discovered != nil:
			s.handshake.Store(discovered)
			return mode, nil
		case probeErr != nil:
			err = probeErr
		default:
			err = s.sendInitialize(ctx)
		}
	case <-probeExpired:
		// A server that is only slow to start responds to both requests, in order.
		if err = s.sendInitialize(ctx); err == nil {
			cancel()
		}
		<-probed
		if discovered != nil && err == nil {
			// The server supports both eras, and its startup time must not select the era.
			return modernMode, newUnavailableError("the server/discover response arrived after the probe timeout")
		} else if discovered != nil {
			s.handshake.Store(discovered)
			return mode, nil
		}
	}
	if err != nil && !isRejection(err) && !errors.Is(err, errNoCommonVersion) && s.server.remote == nil {
		return legacyMode, err // some legacy servers exit on any request before initialize
	}
	return mode, err
}

var errNoCommonVersion = newUnavailableError("the server supports no MCP revision that Sentinel supports")

// sendDiscover sends server/discover. It returns nil, nil for a legacy server.
func (s *session) sendDiscover(ctx context.Context) (*handshakeResult, error) {
	result, err := s.sendRequest(ctx, account.ID{}, mcp.Request{Method: mcp.Discover})
	offered := result.Get("supportedVersions").Items()
	if rejection, ok := errors.AsType[*mcp.Error](err); ok && isModernError(rejection) {
		if rejection.Code() != mcp.CodeUnsupportedVersion {
			return nil, rejection
		}
		offered = rejection.Object.Get("data", "supported").Items()
		if len(offered) == 0 {
			return nil, errNoCommonVersion
		}
	} else if err != nil && !isRejection(err) && !errors.Is(err, errMalformed) && !errors.Is(err, errConnectionClosed) {
		return nil, err
	}
	var versions []string
	for _, item := range offered {
		version, _ := item.Text()
		versions = append(versions, version)
	}
	switch {
	case err == nil && slices.Contains(versions, mcp.ModernVersion):
		return newHandshakeResult(mcp.ModernVersion, result), nil
	case len(versions) == 0 || slices.ContainsFunc(versions, mcp.IsLegacyVersion):
		return nil, nil
	}
	return nil, errNoCommonVersion
}

// isModernError reports whether only a modern server would have sent err.
func isModernError(err *mcp.Error) bool {
	code := err.Code()
	return code == mcp.CodeHeaderMismatch || code == mcp.CodeMissingCapability || code == mcp.CodeUnsupportedVersion
}

// preReleaseVersion is the draft of 2024-11-05, which the official TypeScript client accepts.
const preReleaseVersion = "2024-10-07"

func (s *session) sendInitialize(ctx context.Context) error {
	result, err := s.sendRequest(ctx, account.ID{}, mcp.Request{Method: mcp.Initialize, Params: rawjson.Object(
		rawjson.Member{Name: "protocolVersion", Value: rawjson.String(mcp.LegacyVersion)},
		rawjson.Member{Name: "capabilities", Value: s.server.buildLegacyCapabilities()},
		rawjson.Member{Name: "clientInfo", Value: s.server.clientInfo},
	)})
	if err != nil {
		return err
	}
	version, _ := result.Get("protocolVersion").Text()
	if !mcp.IsLegacyVersion(version) && version != preReleaseVersion {
		return errNoCommonVersion
	}
	s.handshake.Store(newHandshakeResult(version, result))
	if err := s.transport.sendMessage(ctx, mcp.Message{Method: mcp.Initialized}); err != nil {
		return err
	}
	if s.isSessionless() {
		s.randomizeRequestIDs()
	}
	s.transport.onInitialized()
	return nil
}
