package client

import (
	"context"
	"errors"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// accountView implements [mcp.Service] for one account.
type accountView struct {
	server *Server
	owner  account.ID
	// mayShare permits use of the shared connection. It is set only for calls, since a listener cannot
	// move to another connection.
	mayShare bool
}

func (v accountView) Describe(ctx context.Context) (mcp.Description, error) {
	conn, err := v.acquireConnection(anyEra)
	if err != nil {
		return mcp.Description{}, err
	}
	defer v.server.releaseConnection(conn)
	session, err := conn.waitForSession(ctx)
	if err != nil {
		return mcp.Description{}, err
	}
	return session.handshake.Load().description, nil
}

func (v accountView) Call(ctx context.Context, request mcp.Request) (rawjson.Value, error) {
	v.mayShare = true
	result, err := v.routeCall(ctx, request)
	if errors.Is(err, errHasSessions) { // the request was not sent
		return v.routeCall(ctx, request)
	}
	return result, err
}

func (v accountView) routeCall(ctx context.Context, request mcp.Request) (rawjson.Value, error) {
	conn, err := v.waitForConnection(ctx, request.Client)
	if err != nil {
		return rawjson.Value{}, err
	}
	defer v.server.releaseConnection(conn)
	if hasCallerData(request) {
		conn.recordAccount(v.owner)
	}
	state, isContinuation := request.Params.Get("requestState").Text()
	if IsSuspendedState(state) {
		return v.server.suspendedCalls.resumeCall(ctx, v.owner, state, request)
	}
	for attempt := 1; ; attempt++ {
		session, err := conn.waitForSession(ctx)
		if err != nil {
			return rawjson.Value{}, err
		}
		if !session.isModern() {
			if isContinuation { // a legacy server would ignore requestState and run the call again
				return rawjson.Value{}, errUnknownState
			}
			session.lowerLogLevel(ctx, request.Client.LogLevel)
		}
		result, err := session.sendRequest(ctx, v.owner, request)
		if repeated := isNotRunError(err) || errors.Is(err, errEraChange) && isListing(request.Method); !repeated || attempt == 2 {
			return result, err
		}
	}
}
