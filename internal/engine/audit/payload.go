package audit

// Payload is the content of one type of event. It contains no result, and no argument value
// outside [Decided.ArgumentValues].
type Payload interface{ eventType() string }

// The event types.
const (
	TypeDecided          = "AuthorizationDecided"
	TypeBlocked          = "ToolBlocked"
	TypeExecuted         = "ToolExecuted"
	TypeLabelled         = "RunLabelled"
	TypeApprovalResolved = "ApprovalResolved"
	TypeGrantCreated     = "GrantCreated"
	TypePolicyChanged    = "PolicyChanged"
	TypeCatalogueChanged = "CatalogueChanged"
	TypeRunReset         = "RunReset"
	TypeTokenIssued      = "TokenIssued"
	TypeLimitReset       = "LimitReset"
)

// Decided records a decision on a call. It is written before the call is forwarded.
type Decided struct {
	Tool          Text
	Arguments     Arguments
	Decision      string
	RuleID        Text
	Reason        Text
	ApprovalID    string
	GrantIDs      []string
	PolicyVersion int64
	Labels        []string
	Tainted       bool
	// AwaitedApprovalID is the approval that the call waited for. It is encoded only if ApprovalID is empty.
	AwaitedApprovalID string
	// OpensApproval is set on the first decision that has ApprovalID.
	OpensApproval bool
	// IsObserved means that observe mode allowed a call that would have needed approval.
	IsObserved bool
	// ArgumentValues is a JSON object of the arguments that the policy keeps in the clear, or nil.
	ArgumentValues []byte
	// Traceparent identifies the decision's OpenTelemetry span. It is empty if tracing is off.
	Traceparent string
}

// Blocker is the stage that denied a call.
type Blocker string

// The values of [Blocker].
const (
	ByAuthorization Blocker = "authorization"
	ByApproval      Blocker = "approval"
	ByCatalogue     Blocker = "catalogue"
	ByRateLimit     Blocker = "rate_limit"
)

// Blocked records a call that was not forwarded to its tool server.
type Blocked struct {
	Tool   Text    `json:"tool_name"`
	By     Blocker `json:"blocked_by"`
	RuleID Text    `json:"matched_rule_id"`
	Reason Text    `json:"reason"`
}

// Outcome is how a forwarded call ended.
type Outcome string

// The values of [Outcome].
const (
	OK            Outcome = "ok"
	Error         Outcome = "error"
	Timeout       Outcome = "timeout"
	Withheld      Outcome = "withheld"
	Cancelled     Outcome = "cancelled"
	InputRequired Outcome = "input_required"
)

// Executed records the result of a forwarded call. It is written before the result is released.
type Executed struct {
	Tool         Text
	Outcome      Outcome
	Labels       []string
	Declassified Text
	Result       *Summary
	Bytes        int
	Millis       float64
}

// Labelled records that text other than a call's result added a label to a run.
type Labelled struct {
	// Source is the tool whose call produced the text, or otherwise the message's method.
	Source Text     `json:"tool_name"`
	Method string   `json:"method"`
	Labels []string `json:"result_label"`
}

// ApprovalResolved records the resolution of an approval, or the revocation of an allowlist entry.
type ApprovalResolved struct {
	ID   string `json:"approval_id"`
	Tool Text   `json:"tool_name"`
	Actor
	Outcome    string   `json:"outcome"`
	Remembered int      `json:"remembered"`
	Scope      string   `json:"scope,omitempty"`
	Width      string   `json:"width,omitempty"`
	GrantIDs   []string `json:"grant_ids,omitempty"`
	Comment    string   `json:"comment,omitempty"`
}

// GrantCreated records the grants that a prompt or a declaration of intent added to a run.
type GrantCreated struct {
	Actor
	Source   string   `json:"source"`
	Count    int      `json:"count"`
	GrantIDs []string `json:"grant_ids"`
}

// TruncateIDs returns as many of ids as fit in an event beside its other fields.
func TruncateIDs(ids []string) []string {
	const maxIDs = 16
	return ids[:min(len(ids), maxIDs)]
}

// PolicyChanged records that a tenant's policy was replaced at run time.
type PolicyChanged struct {
	Actor
	Previous int64  `json:"previous_version"`
	Version  int64  `json:"policy_version"`
	SHA256   string `json:"sha256"`
}

// CatalogueChanged records that a definition was pinned, withheld or approved.
type CatalogueChanged struct {
	Actor
	Server      Text   `json:"server"`
	Kind        string `json:"kind"`
	Name        Text   `json:"tool_name"`
	Outcome     string `json:"outcome"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// RunReset records that the operator ended a run.
type RunReset struct {
	Actor
	Labels    []string `json:"effective_provenance"`
	NextRunID string   `json:"next_run_id,omitempty"`
}

// LimitReset records that the operator restored one caller's quota. Subject is "tenant", "address" or
// "cookie". The event identifies the caller only if Subject is "tenant".
type LimitReset struct {
	Actor
	EndpointID Text   `json:"endpoint_id"`
	Subject    string `json:"subject"`
	Tenant     Text   `json:"subject_tenant"`
}

// TokenKind is the type of token that a [TokenIssued] event refers to.
type TokenKind string

// The token kinds.
const (
	AgentToken TokenKind = "agent"
	AdminToken TokenKind = "admin"
	SignedJWT  TokenKind = "jwt"
)

// TokenIssued records that the CLI printed or signed a token. It never contains the token.
type TokenIssued struct {
	Actor
	Kind   TokenKind `json:"kind"`
	Tenant Text      `json:"subject_tenant"`
}

func (*GrantCreated) eventType() string     { return TypeGrantCreated }
func (*TokenIssued) eventType() string      { return TypeTokenIssued }
func (*Decided) eventType() string          { return TypeDecided }
func (*Blocked) eventType() string          { return TypeBlocked }
func (*Executed) eventType() string         { return TypeExecuted }
func (*Labelled) eventType() string         { return TypeLabelled }
func (*ApprovalResolved) eventType() string { return TypeApprovalResolved }
func (*PolicyChanged) eventType() string    { return TypePolicyChanged }
func (*CatalogueChanged) eventType() string { return TypeCatalogueChanged }
func (*RunReset) eventType() string         { return TypeRunReset }
func (*LimitReset) eventType() string       { return TypeLimitReset }
