package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// handleInitialize opens a session. It sends no keep-alives, because they would precede the
// Mcp-Session-Id header.
func (h *Handler) handleInitialize(reply *reply, caller *Caller) {
	ctx := reply.r.Context()
	state, result, err := h.buildSession(ctx, &reply.exchange)
	if err == nil {
		state.Tenant, state.User, state.Owner = caller.Tenant, caller.User, caller.Owner
		switch err = h.sessions.openSession(ctx, state); {
		case err == nil:
			reply.w.Header().Set(mcp.HeaderSession, state.ID)
		case errors.Is(err, mcp.ErrSessionLimit):
			h.OnLimitExceeded(LimitSessions)
			err = mcp.Errorf(mcp.CodeDenied, "session limit reached for this caller; end a session with DELETE, or wait for an idle one to expire")
		default:
			writeSessionError(reply.w, err)
			return
		}
	}
	reply.writeResponse(http.StatusOK, buildResponse(reply.request.ID, result, err))
}

// requireSession returns the request's session, which the caller must release, or writes an error
// response and returns nil.
func (h *Handler) requireSession(w http.ResponseWriter, r *http.Request, caller *Caller) *storedSession {
	ids := r.Header[mcp.HeaderSession]
	if len(ids) != 1 || ids[0] == "" {
		writeHTTPError(w, http.StatusBadRequest, "send initialize first, and then its %s header with each request", mcp.HeaderSession)
		return nil
	}
	session, err := h.sessions.acquireSession(r.Context(), ids[0], caller)
	if err != nil {
		writeSessionError(w, err)
	}
	return session
}

func writeSessionError(w http.ResponseWriter, err error) {
	if errors.Is(err, mcp.ErrNoSession) {
		writeHTTPError(w, http.StatusNotFound, "no such session; it may have expired, so send initialize again")
		return
	}
	writeHTTPError(w, http.StatusServiceUnavailable, "%v", err)
}

func (h *Handler) handleLegacyRequest(reply *reply, caller *Caller) {
	session := h.requireSession(reply.w, reply.r, caller)
	if session == nil {
		return
	}
	defer h.sessions.releaseSession(session)
	ctx := session.calls.registerCall(caller.Lifetime, &reply.exchange)
	defer session.calls.unregisterCall(&reply.exchange)
	h.keepAlives.add(reply)
	defer h.keepAlives.remove(reply)

	reply.connection, reply.draining, reply.legacyTools = reply.r.Context(), h.draining, h.legacyTools
	response := session.handleRequest(ctx, &reply.exchange)
	if errors.Is(context.Cause(ctx), errCancelled) {
		reply.closeWithoutResponse()
		return
	}
	reply.writeResponse(http.StatusOK, response)
}

// handleNonRequest handles a notification or a response.
func (h *Handler) handleNonRequest(w http.ResponseWriter, r *http.Request, caller *Caller, message mcp.Message) {
	switch version := getVersionHeader(r.Header); {
	case version == mcp.ModernVersion && message.IsResponse():
		writeRPCError(w, rawjson.Value{}, mcp.Errorf(mcp.CodeInvalidRequest, "protocol version %s has no client responses; repeat the request with inputResponses", version))
		return
	case version == mcp.ModernVersion: // this version defines no client notification over HTTP
	case !isLegacyHeader(r.Header):
		writeRPCError(w, rawjson.Value{}, newUnsupportedVersionError(version))
		return
	default:
		session := h.requireSession(w, r, caller)
		if session == nil {
			return
		}
		defer h.sessions.releaseSession(session)
		if message.Method == mcp.Cancelled {
			session.calls.cancelByID(message.Params.Get("requestId"))
		}
		if message.IsResponse() && !session.inputRequests.dispatchResponse(message) {
			writeHTTPError(w, http.StatusConflict, "the response id matches no request from this Sentinel process: the process restarted, or another replica sent the request. "+
				"Route requests with one %s to one replica", mcp.HeaderSession)
			return
		}
	}
	setWriteDeadline(w)
	w.WriteHeader(http.StatusAccepted)
}

func (h *Handler) handleDelete(w http.ResponseWriter, r *http.Request, caller *Caller) {
	session := h.requireSession(w, r, caller)
	if session == nil {
		return
	}
	defer h.sessions.releaseSession(session)
	if err := h.sessions.closeSession(r.Context(), session); err != nil {
		writeSessionError(w, err)
		return
	}
	setWriteDeadline(w)
	w.WriteHeader(http.StatusNoContent)
}
