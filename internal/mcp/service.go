// Package mcp defines the wire types of the Model Context Protocol, and [Service], the interface that
// represents both protocol eras inside Sentinel. It contains no policy logic.
//
// [Service] follows the modern (2026-07-28) era: requests are self-contained, and a server that needs
// input returns "input_required" and is called again. Package mcp/server translates for legacy clients
// and package mcp/client for legacy tool servers, so the code between them is independent of the era.
package mcp

import (
	"context"
	"net/http"

	"github.com/sentinel/sentinel/internal/inflight"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Service is an MCP server, bound to one caller. The gateway implements it for its clients, and each
// tool server connection implements it for the gateway.
type Service interface {
	// Describe returns the data for initialize and server/discover.
	Describe(ctx context.Context) (Description, error)

	// Call handles one request, and cancels it when ctx ends. An [*Error] is the server's JSON-RPC error
	// response; any other error means that there was no response. A result is an object, and may lack the
	// fields that only one era requires.
	Call(ctx context.Context, request Request) (rawjson.Value, error)

	// Listen returns immediately with the subset of filter that the server accepts. It then calls notify
	// for each matching notification, serially, until ctx ends.
	Listen(ctx context.Context, filter Filter, notify Notify) (Filter, error)
}

// Description contains a server's declared capabilities and instructions.
type Description struct {
	Capabilities rawjson.Value
	Instructions string
}

// Request is one request, or one round trip of a request that needs input.
type Request struct {
	Method string
	// Params is an object. Its _meta omits the keys that Client represents. Round trips after the first
	// contain inputResponses and requestState.
	Params rawjson.Value
	Client Client
	// Notify receives the request's progress and log messages, one at a time and
	// never after Call returns. It may be nil.
	Notify Notify
	// RequestInput sends an input request from Sentinel to a legacy client. On success, the caller must
	// call the returned InputWaiter once. RequestInput is nil for a modern client, which needs an
	// "input_required" result.
	RequestInput func(method string, params rawjson.Value) (InputWaiter, error)
	// Header contains the client's HTTP headers, for [HeaderParams.Check]. It is nil except for a modern
	// client over HTTP. It includes the client's credential and must not be forwarded.
	Header http.Header
	// HeaderParams are the header parameters of the called tool. The gateway sets them from the tool's
	// schema.
	HeaderParams HeaderParams
	// Traceparent is sent to a tool server as an HTTP header, unless it is empty. The gateway sets it.
	Traceparent string
	// Memory is the memory reservation of the request. A service adds the memory that it allocates for the
	// request, and retains Memory if the service keeps Params after Call returns. Memory may be nil.
	Memory *inflight.Reservation
}

// InputWaiter waits for the result of an input request, even after [Service.Call] has returned. It
// cancels the input request when ctx ends.
type InputWaiter func(ctx context.Context) (rawjson.Value, error)

// Client contains the properties that the sender of a request declared, such as its capabilities.
type Client struct {
	Capabilities rawjson.Value
	Info         rawjson.Value
	// LogLevel is the minimum level of log messages to send, or empty for none.
	LogLevel string
	// Session is the id of the client's legacy session, or empty.
	Session string
	// Legacy reports that the context of each round trip lasts for the entire request. A modern client's
	// context ends with the round trip.
	Legacy bool
}

// Notification is a message that has no response.
type Notification struct {
	Method string
	Params rawjson.Value
}

// Notify delivers a notification.
type Notify func(Notification)

// Filter selects notifications that are not tied to a request.
type Filter struct {
	ToolsChanged     bool     `json:"toolsListChanged,omitzero"`
	PromptsChanged   bool     `json:"promptsListChanged,omitzero"`
	ResourcesChanged bool     `json:"resourcesListChanged,omitzero"`
	Resources        []string `json:"resourceSubscriptions,omitempty"`
	// Client is the listening client. Its LogLevel selects log messages, which only a legacy peer sends
	// outside a request.
	Client Client `json:"-"`
	// Renewed reports that an earlier Listen call of this client accepted Resources.
	Renewed bool `json:"-"`
	// AnyTenant includes the list changes that a tool server sends on other tenants' connections, because
	// some servers notify only the session whose call caused the change.
	AnyTenant bool `json:"-"`
}

// Selects reports whether method is a list_changed notification that f enables.
func (f Filter) Selects(method string) bool {
	return f.ToolsChanged && method == ToolsChanged || f.PromptsChanged && method == PromptsChanged ||
		f.ResourcesChanged && method == ResourcesChanged
}
