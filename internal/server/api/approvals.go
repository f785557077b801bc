package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/server/route"
)

// approvalView is a pending approval, with the resolutions that the caller may give it.
type approvalView struct {
	run.Approval
	CanApprove bool `json:"can_approve"`
	CanDeny    bool `json:"can_deny"`
	// Client and Workspace are those of the approval's run.
	Client    string `json:"client,omitzero"`
	Workspace string `json:"workspace,omitzero"`
}

// recordHeartbeat makes the calls that resolver may resolve wait for approval.
func (h *Handler) recordHeartbeat(ctx context.Context, resolver run.Resolver) error {
	if resolver.Role == run.Operator {
		if err := h.Store.RecordApproverHeartbeat(ctx); err != nil {
			return err
		}
	}
	if resolver.IsSignedIn && h.Engine.HasApprover(run.Requester) {
		return h.Store.RecordRequesterHeartbeat(ctx, resolver.Subject)
	}
	return nil
}

func (h *Handler) listApprovals(w http.ResponseWriter, r *route.Request) error {
	resolver := admin.NewResolver(r.Caller)
	isWatching, err := r.ParseBoolParam("watch", false)
	if err == nil && isWatching {
		err = h.recordHeartbeat(r.Context(), resolver)
	}
	if err != nil {
		return err
	}
	knownIDs := map[string]bool{}
	for id := range strings.SplitSeq(r.URL.Query().Get("have"), ",") {
		knownIDs[id] = true
	}
	owner := r.TargetAccount()
	if resolver.Role == run.Requester {
		owner = resolver.Subject
	}
	openIDs, approvals, err := h.Store.ListNewApprovals(r.Context(), owner, knownIDs)
	if err != nil {
		return err
	}
	views := make([]approvalView, len(approvals))
	for i, approval := range approvals {
		found, err := h.Store.GetRun(r.Context(), approval.RunID)
		if err != nil {
			return err
		}
		views[i] = approvalView{
			Approval: approval, Client: found.Client, Workspace: found.Workspace,
			CanApprove: resolver.CheckResolution(approval, run.Approved) == nil, CanDeny: resolver.CheckResolution(approval, run.Denied) == nil,
		}
	}
	remainingWaits, err := h.Store.ListRemainingWaits(r.Context())
	if err != nil {
		return err
	}
	waitMillis := map[string]int64{}
	for _, id := range openIDs {
		if remaining, isWaiting := remainingWaits[id]; isWaiting {
			waitMillis[id] = remaining.Milliseconds()
		}
	}
	return route.WriteOK(w, route.Object{"open": openIDs, "approvals": views, "wait_ms": waitMillis})
}

func (h *Handler) approveCall(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		Scope    string `key:"scope"`
		Width    string `key:"width"`
		Remember bool   `key:"remember"`
		Comment  string `key:"comment"`
	}
	if err := r.DecodeBody(&body, nil); err != nil {
		return err
	}
	choice := run.Choice{Scope: run.GrantScope(body.Scope), Width: run.Width(body.Width)}
	return h.resolveApproval(w, r, admin.ApprovalResponse{Resolution: run.Approved, Choice: choice, Remember: body.Remember, Comment: body.Comment})
}

func (h *Handler) denyCall(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		Comment string `key:"comment"`
	}
	if err := r.DecodeBody(&body, nil); err != nil {
		return err
	}
	return h.resolveApproval(w, r, admin.ApprovalResponse{Resolution: run.Denied, Comment: body.Comment})
}

func (h *Handler) resolveApproval(w http.ResponseWriter, r *route.Request, response admin.ApprovalResponse) error {
	approval, err := h.Admin.ResolveApproval(r.Context(), r.Actor(), admin.NewResolver(r.Caller), r.PathValue("id"), response)
	if err != nil {
		return err
	}
	return route.WriteOK(w, approval)
}
