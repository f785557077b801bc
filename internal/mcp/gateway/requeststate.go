package gateway

import (
	"encoding/base64"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// requestStateLifetime is the time that a user has to respond to a tool server's input request.
const requestStateLifetime = 15 * time.Minute

// requestState is the state that a client passes from one round trip of a call to the next. It is
// sealed, and can be decrypted only for the same account and the same call.
type requestState struct {
	Nonce store.Nonce `json:"Ticket"`
	RunID string      `json:"Run"`
	// Workspace lists the known directories that the client sent for this call.
	Workspace []string `json:",omitempty"`

	// ApprovalID is set if Sentinel requested an approval.
	ApprovalID string `json:"Approval,omitzero"`

	// The other fields are set if the call was allowed and its tool server requested input.
	Labels      run.Labels    `json:",omitzero"`
	Approved    bool          `json:",omitzero"`
	LinkTargets []string      `json:",omitempty"`
	ActionID    string        `json:",omitzero"`
	ServerState rawjson.Value `json:",omitzero"`
}

// toContinuation converts s to an [engine.Continuation]. It returns nil unless an earlier round trip
// reached the tool server. s may be nil.
func (s *requestState) toContinuation() *engine.Continuation {
	if s == nil || s.ApprovalID != "" {
		return nil
	}
	return &engine.Continuation{RunID: s.RunID, Labels: s.Labels, Approved: s.Approved, LinkTargets: s.LinkTargets, ActionID: s.ActionID, Nonce: s.Nonce}
}

// computeDigest returns a digest that identifies c exactly, and is the same for each round trip of c.
func (g *Gateway) computeDigest(c *call) keys.Sum {
	return g.engine.Digest(c.caller.Account(), c.request.Method, c.request.Params.Without("_meta", "requestState", "inputResponses"))
}

// openRequestState decrypts the request's requestState. It returns nil if there is none.
func (g *Gateway) openRequestState(c *call) (state *requestState, err error) {
	encoded := c.request.Params.Get("requestState")
	if !encoded.Exists() || encoded.Kind() == 'n' {
		return nil, nil
	}
	text, _ := encoded.Text()
	sealed, _ := base64.RawURLEncoding.Strict().DecodeString(text)
	digest := g.computeDigest(c)
	opened, err := g.options.Keys.State.Open(sealed, digest[:])
	if err != nil || json.Unmarshal(opened, &state) != nil || time.Now().After(state.Nonce.Expires) {
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "the requestState has expired, or was not issued for this caller and these arguments; make the call again without it")
	}
	return state, nil
}

// wrapInputRequest returns result, a tool server's input_required result, with the server's
// requestState sealed inside Sentinel's requestState.
func (g *Gateway) wrapInputRequest(c *call, decision *engine.Decision, result rawjson.Value) rawjson.Value {
	continuation := decision.Continuation()
	return g.attachRequestState(c, result, requestState{
		RunID: continuation.RunID, Labels: continuation.Labels, Approved: continuation.Approved, ActionID: continuation.ActionID,
		LinkTargets: continuation.LinkTargets, ServerState: result.Get("requestState"),
	})
}

func (g *Gateway) attachRequestState(c *call, result rawjson.Value, state requestState) rawjson.Value {
	lifetime := requestStateLifetime
	if state.ApprovalID != "" {
		lifetime = run.ApprovalLifetime
	}
	state.Nonce = store.Nonce{ID: run.NewID(), Expires: time.Now().Add(lifetime)}
	state.Workspace = c.workspace
	digest := g.computeDigest(c)
	sealed := g.options.Keys.State.Seal(rawjson.From(state).Bytes(), digest[:])
	return result.With("requestState", rawjson.String(base64.RawURLEncoding.EncodeToString(sealed)))
}
