package run

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/account"
)

// MaxCommentBytes is the size limit of an approver's comment.
const MaxCommentBytes = 500

// CheckComment returns an error unless comment is one line of at most [MaxCommentBytes].
func CheckComment(comment string) error {
	if len(comment) > MaxCommentBytes || !utf8.ValidString(comment) || strings.ContainsFunc(comment, unicode.IsControl) {
		return fmt.Errorf("comment must be one line of UTF-8, of at most %d bytes", MaxCommentBytes)
	}
	return nil
}

// Resolver is whoever approves or denies a call.
type Resolver struct {
	// Role is [Requester] for a user who has no operator role that resolves approvals.
	Role Approver
	// Subject is the zero value unless the resolver is a named user. Its tenant may be unknown.
	Subject account.ID
	// IsSignedIn means that Subject has signed in to the console, which Subject's agent cannot do.
	IsSignedIn bool
}

func (r Resolver) isRequester(approval Approval) bool {
	return r.IsSignedIn && r.Subject == approval.Account()
}

// mayBeRequester reports whether r may be the user whose agent made the call. Without user_claim, a
// tenant can be one user.
func (r Resolver) mayBeRequester(approval Approval) bool {
	if approval.User == "" {
		return r.Subject.User == approval.Tenant
	}
	return r.Subject.User == approval.User && (r.Subject.Tenant == "" || r.Subject.Tenant == approval.Tenant)
}

// CanRead reports whether r may learn that approval exists.
func (r Resolver) CanRead(approval Approval) bool {
	return r.Role != Requester || r.isRequester(approval)
}

// CheckResolution returns [ErrNotApprover] unless r may give resolution to approval.
func (r Resolver) CheckResolution(approval Approval, resolution Resolution) error {
	switch {
	case approval.AllowsRequester && r.isRequester(approval):
		return nil
	case r.Role == Requester:
		return fmt.Errorf("%w: the approvers setting does not list the requester", ErrNotApprover)
	case resolution == Approved && !approval.AllowsRequester && r.mayBeRequester(approval):
		return fmt.Errorf("%w: your own agent made the call, and the approvers setting does not list the requester", ErrNotApprover)
	}
	return approval.CheckApprover(r.Role)
}
