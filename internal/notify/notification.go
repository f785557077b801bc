package notify

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sentinel/sentinel/internal/engine/audit"
)

// The types of notification.
const (
	typeRequested = "approval.requested"
	typeResolved  = "approval.resolved"
)

// notification is the body of a webhook. It must contain nothing that derives from a call's arguments,
// which excludes the decision's reason and the approver's comment.
type notification struct {
	Type      string       `json:"type"`
	Timestamp time.Time    `json:"timestamp"`
	Data      approvalData `json:"data"`
}

type approvalData struct {
	ApprovalID string `json:"approval_id"`
	EventID    int64  `json:"event_id"`
	Tenant     string `json:"tenant"`
	User       string `json:"user,omitzero"`
	RunID      string `json:"run_id"`
	Tool       string `json:"tool_name,omitzero"`
	RuleID     string `json:"rule_id,omitzero"`
	Outcome    string `json:"outcome,omitzero"`
	By         string `json:"by,omitzero"`
	URL        string `json:"url,omitzero"`
}

// newNotification returns the notification for event. ok is false unless event opens or resolves an
// approval. consoleURL may be empty.
func newNotification(event audit.Event, consoleURL string) (n notification, ok bool) {
	var payload struct {
		Type          string `json:"event_type"`
		ApprovalID    string `json:"approval_id"`
		OpensApproval bool   `json:"opens_approval"`
		Tool          string `json:"tool_name"`
		RuleID        string `json:"matched_rule_id"`
		Outcome       string `json:"outcome"`
		By            string `json:"by"`
	}
	if json.Unmarshal(event.Payload, &payload) != nil {
		return n, false // `sentinel audit verify` reports a corrupt payload
	}
	switch {
	case payload.OpensApproval:
		n.Type = typeRequested
	case payload.Type == audit.TypeApprovalResolved && payload.Outcome != "revoked": // a revocation concerns a grant
		n.Type = typeResolved
	default:
		return n, false
	}
	n.Timestamp = event.At.UTC()
	n.Data = approvalData{
		ApprovalID: payload.ApprovalID, EventID: event.ID, Tenant: event.Tenant, User: event.User, RunID: event.RunID,
		Tool: payload.Tool, RuleID: payload.RuleID, Outcome: payload.Outcome, By: payload.By,
	}
	if consoleURL != "" {
		n.Data.URL = consoleURL + "/#/approvals/" + payload.ApprovalID
	}
	return n, true
}

// formatID returns the webhook-id, which is the same in every attempt and process, and has no full stop.
func (n notification) formatID() string {
	if n.Type == typeRequested {
		return "msg_" + n.Data.ApprovalID + "_requested"
	}
	return "msg_" + n.Data.ApprovalID + "_resolved"
}
