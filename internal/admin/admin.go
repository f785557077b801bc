// Package admin implements the operator actions of the CLI and the HTTP API. Each action takes the
// authenticated actor, and commits an audit event with that actor before or as the action takes
// effect.
package admin

import (
	"context"
	"fmt"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/store"
)

// Service applies operator actions to Store. Running gateways detect the changes by polling the store.
type Service struct {
	Store *store.Store
	// Limiter is required by the actions on limits and overrides only.
	Limiter *limiter.Limiter
	// Overrides is nil in a process that serves no requests.
	Overrides *OverrideLoader
	// Engine is required by [Service.ReplacePolicy] only. [Service.DeletePolicy] updates it if it is set.
	Engine *engine.Engine
}

// NewOperatorActor returns the actor of a request that presented the admin token.
func NewOperatorActor(channel audit.Channel) audit.Actor {
	return audit.Actor{By: string(run.Operator), Channel: channel}
}

// NewActor returns the actor of a request from caller, which names caller.Subject if there is one.
func NewActor(caller authn.Principal, channel audit.Channel) audit.Actor {
	if caller.Subject.User == "" {
		return NewOperatorActor(channel)
	}
	return audit.Actor{By: "oidc:" + caller.Subject.User, Channel: channel}
}

// ApprovalResponse is the operator's decision on an approval.
type ApprovalResponse struct {
	Resolution run.Resolution
	Choice     run.Choice
	// Remember grants an approved call's targets with scope "always". Remember and Choice are mutually
	// exclusive.
	Remember bool
	// Comment is optional, and is recorded in the audit event.
	Comment string
}

// NewResolver returns caller as the resolver of an approval.
func NewResolver(caller authn.Principal) run.Resolver {
	resolver := run.Resolver{Role: run.Requester, Subject: caller.Subject, IsSignedIn: caller.Role.Has(authn.ConsoleUser)}
	if caller.Role.Has(authn.Operator | authn.Approver) {
		resolver.Role = run.Operator
	}
	return resolver
}

// ResolveApproval approves or denies the open approval id, and creates the grants that response
// chooses. It fails with [run.ErrInvalidChoice] if the approval does not offer that choice, and with
// [run.ErrNotApprover] if resolver may not resolve it.
func (s Service) ResolveApproval(ctx context.Context, actor audit.Actor, resolver run.Resolver, id string, response ApprovalResponse) (run.Approval, error) {
	if err := run.CheckComment(response.Comment); err != nil {
		return run.Approval{}, InvalidInputError{err}
	}
	return s.Store.ResolveApproval(ctx, id, store.ApprovalResponse{
		Resolution: response.Resolution, Choice: response.Choice, Remember: response.Remember, Comment: response.Comment,
		By: resolver.Role, Subject: resolver.Subject, IsSignedIn: resolver.IsSignedIn, Actor: actor,
	})
}

// ResetRun ends a run, and returns its replacement or, for a task, the ended run.
func (s Service) ResetRun(ctx context.Context, actor audit.Actor, runID string) (run.Run, error) {
	return s.Store.ResetRun(ctx, runID, actor)
}

// ReplacePolicy applies text as tenant's policy for all subsequent calls, and returns the policy's
// version. It fails with [engine.InvalidPolicyError] or [*store.OldPolicyError].
func (s Service) ReplacePolicy(ctx context.Context, actor audit.Actor, tenant string, text []byte) (int64, error) {
	return s.Engine.ReplacePolicy(ctx, tenant, text, actor)
}

// DeletePolicy deletes the policy that was posted for tenant, so that the tenant's policy file applies.
// It fails with [InvalidInputError] or [store.ErrNoPolicy].
func (s Service) DeletePolicy(ctx context.Context, actor audit.Actor, tenant string) error {
	if err := authn.CheckTenant(tenant); err != nil {
		return InvalidInputError{err}
	}
	if err := s.Store.DeletePolicy(ctx, tenant, actor); err != nil || s.Engine == nil {
		return err
	}
	return s.Engine.LoadStoredPolicies(ctx)
}

// ApproveDefinitions approves definitions in order. It returns [store.ErrNotOffered] at the first
// definition whose fingerprint is not pending.
func (s Service) ApproveDefinitions(ctx context.Context, actor audit.Actor, definitions ...pin.Pending) error {
	for _, definition := range definitions {
		if err := s.Store.ApprovePin(ctx, definition.Server, definition.Key, definition.Fingerprint, actor); err != nil {
			return fmt.Errorf("%s %q: %w", definition.Kind, definition.Name, err)
		}
	}
	return nil
}

// DismissDefinition discards a pending definition without approving it. It fails with
// [store.ErrNotOffered].
func (s Service) DismissDefinition(ctx context.Context, actor audit.Actor, definition pin.Pending) error {
	return s.Store.WithdrawPin(ctx, definition.Server, definition.Key, definition.Fingerprint, actor)
}

// RecordTokenIssued appends an audit event for issuing a token of the given kind. It must succeed
// before the token is disclosed. tenant is empty for the admin token.
func (s Service) RecordTokenIssued(ctx context.Context, actor audit.Actor, kind audit.TokenKind, tenant string) error {
	return s.Store.RecordAdminEvent(ctx, &audit.TokenIssued{Actor: actor, Kind: kind, Tenant: audit.Text(tenant)})
}
