package server

import (
	"context"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/inflight"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Handler serves Streamable HTTP to clients of both eras.
type Handler struct {
	*server
	sessions   sessionCache
	keepAlives keepAliveTimer
}

// Caller is the authenticated sender of a request.
type Caller struct {
	Tenant, User string
	// Owner distinguishes the callers of an account. A session serves only the owner that opened it.
	Owner   string
	Service mcp.Service
	// Lifetime ends when the caller loses access, for example when its run ends. It is the parent context
	// of a legacy call, which a dropped connection does not cancel.
	Lifetime context.Context
	// Memory already accounts for the request's body, and grows with its response. It may be nil.
	Memory *inflight.Reservation
}

func (c *Caller) getAccountKey() string { return account.ID{Tenant: c.Tenant, User: c.User}.Key() }

// New returns a Handler, which does not need to be closed.
func New(options Options) *Handler {
	if options.Sessions == nil {
		panic("mcp/server: Options.Sessions is required")
	}
	h := &Handler{server: newServer(options), keepAlives: keepAliveTimer{replies: map[*reply]bool{}}}
	h.sessions = sessionCache{store: h.Sessions, logger: h.Logger, inputRequestIDPrefix: newInputRequestIDPrefix(), entries: map[string]*storedSession{}}
	return h
}

// Drain gracefully ends current and future GET and listen streams. Calls run to completion, except
// those that wait for a client's input response, which cannot arrive after shutdown begins. Pass it to
// [http.Server.RegisterOnShutdown].
func (h *Handler) Drain() { h.drain() }

// Serve handles one request. The caller has read body and must not modify it. A wrapper of w must
// support unwrapping by [http.ResponseController].
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, caller *Caller, body []byte) {
	if !validateRequest(w, r) {
		return
	}
	switch r.Method {
	case http.MethodPost:
		h.handlePost(w, r, caller, body)
	case http.MethodGet:
		h.handleGet(w, r, caller)
	default:
		h.handleDelete(w, r, caller)
	}
}

// validateRequest reports whether r is a POST, or a legacy session's GET or DELETE. Otherwise it writes
// the error response.
func validateRequest(w http.ResponseWriter, r *http.Request) bool {
	switch {
	case httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket"):
		writeHTTPError(w, http.StatusBadRequest, "WebSocket is not an MCP transport here; connect with Streamable HTTP")
	case r.Method == http.MethodPost:
		return true
	case r.Method != http.MethodGet && r.Method != http.MethodDelete:
		w.Header().Set("Allow", "GET, POST, DELETE")
		writeHTTPError(w, http.StatusMethodNotAllowed, "send MCP messages with POST")
	case r.Header.Get(mcp.HeaderSession) == "" || getVersionHeader(r.Header) == mcp.ModernVersion:
		w.Header().Set("Allow", "POST")
		writeHTTPError(w, http.StatusMethodNotAllowed, "send MCP messages with POST (Streamable HTTP); %s needs a session from initialize", r.Method)
	case !isLegacyHeader(r.Header):
		writeRPCError(w, rawjson.Value{}, newUnsupportedVersionError(getVersionHeader(r.Header)))
	default:
		return true
	}
	return false
}

func getVersionHeader(header http.Header) string {
	return strings.Join(header[mcp.HeaderVersion], ", ")
}

func isLegacyHeader(header http.Header) bool {
	version := getVersionHeader(header)
	return version == "" || mcp.IsLegacyVersion(version)
}

func (h *Handler) handlePost(w http.ResponseWriter, r *http.Request, caller *Caller, body []byte) {
	if !mcp.HasMediaType(r.Header.Get("Content-Type"), "application/json") {
		writeHTTPError(w, http.StatusUnsupportedMediaType, "Content-Type must be application/json")
		return
	}
	message, rpcErr := mcp.Parse(body)
	if rpcErr != nil {
		writeRPCError(w, message.ID, rpcErr)
		return
	}
	if !message.IsRequest() {
		h.handleNonRequest(w, r, caller, message)
		return
	}
	if message.Method == mcp.Listen && len(body) > maxListenBytes {
		writeRPCError(w, message.ID, mcp.Errorf(mcp.CodeInvalidParams, "a subscriptions/listen request may have at most %d bytes", maxListenBytes))
		return
	}
	// A ping is exempt, because a client treats a rejected ping as a server failure.
	if message.Method != mcp.Ping {
		limit := getLimit(message.Method)
		if err := h.acquireSlot(caller.getAccountKey(), limit); err != nil {
			writeHTTPError(w, http.StatusTooManyRequests, "%v", err)
			return
		}
		defer h.releaseSlot(caller.getAccountKey(), limit)
	}

	reply := newReply(w, r, caller.Memory)
	reply.request, reply.service = message, caller.Service
	defer reply.outbox.close()
	switch {
	case isModern(message):
		h.handleModernRequest(reply)
	case message.Method == mcp.Initialize && (isLegacyHeader(r.Header) || getVersionHeader(r.Header) == mcp.ModernVersion):
		h.handleInitialize(reply, caller)
	case isLegacyHeader(r.Header):
		h.handleLegacyRequest(reply, caller)
	default:
		h.handleModernRequest(reply) // reports the missing fields
	}
}

func (h *Handler) handleModernRequest(reply *reply) {
	request, rpcErr := parseModernRequest(reply.request, reply.r.Header)
	if rpcErr != nil {
		writeRPCError(reply.w, reply.request.ID, rpcErr)
		return
	}
	if request.Method == mcp.Listen && !acceptsEvents(reply.r) {
		writeHTTPError(reply.w, http.StatusNotAcceptable, "%v", errNoEventStream)
		return
	}
	if cause := context.Cause(reply.r.Context()); cause != nil { // a modern client cancels by disconnecting
		reply.writeResponse(http.StatusOK, buildResponse(reply.request.ID, rawjson.Value{}, cause))
		return
	}
	h.keepAlives.add(reply)
	defer h.keepAlives.remove(reply)
	response := h.respondModern(reply.r.Context(), &reply.exchange, request)
	status := http.StatusOK
	if response.Error != nil {
		switch response.Error.Code() {
		case mcp.CodeMethodNotFound:
			status = http.StatusNotFound
		case mcp.CodeHeaderMismatch, mcp.CodeMissingCapability:
			status = http.StatusBadRequest
		}
	}
	reply.writeResponse(status, response)
}
