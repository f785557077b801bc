package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/datadir"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/store"
)

// commandCaller is whoever runs a command.
type commandCaller struct {
	authn.Principal
	actor audit.Actor
}

// authenticateCaller fails unless cfg.OperatorJWT has one of allowedRoles or, without that JWT, the
// command has a terminal or cfg.AdminToken is valid. opened is nil if no store exists.
func authenticateCaller(ctx context.Context, cfg *config.Config, opened *store.Store, allowedRoles authn.Role) (commandCaller, error) {
	operator := authn.Principal{Role: authn.Operator}
	switch {
	case cfg.OperatorJWT != "":
		user, err := app.IdentifyOperatorJWT(ctx, cfg, opened, newQuietLogger(cfg))
		if err == nil && !user.Role.Has(allowedRoles) {
			err = fmt.Errorf("this command requires the role %s, which the JWT in SENTINEL_ADMIN_TOKEN lacks", strings.Join(allowedRoles.ListNames(), " or "))
		}
		return commandCaller{user, admin.NewActor(user, audit.ChannelToken)}, err
	case admin.HasTerminal():
		return commandCaller{operator, admin.NewTerminalActor()}, nil
	}
	actor, err := admin.Service{Store: opened}.AuthenticateToken(ctx, cfg.AdminToken, datadir.Dir(cfg.DataDir))
	return commandCaller{operator, actor}, err
}

// authenticateActor is authenticateCaller for a command that requires the role admin.
func authenticateActor(ctx context.Context, cfg *config.Config, opened *store.Store) (audit.Actor, error) {
	caller, err := authenticateCaller(ctx, cfg, opened, authn.Operator)
	return caller.actor, err
}

// withAuditStore authenticates the command's actor, and calls use with the store. It creates the store
// if none exists, so that the action has an audit event.
func withAuditStore(ctx context.Context, cfg *config.Config, use func(*store.Store, audit.Actor) error) error {
	return app.WithOptionalStore(ctx, cfg, func(opened *store.Store) error {
		actor, err := authenticateActor(ctx, cfg, opened)
		if err != nil {
			return err
		}
		if opened == nil {
			if opened, err = app.CreateAuditStore(ctx, cfg); err != nil {
				return err
			}
			defer opened.Close()
		}
		return use(opened, actor)
	})
}

// requireActor wraps the handler of a command that performs an operator action.
func requireActor(handle func(storeInvocation, audit.Actor) error) func(storeInvocation) error {
	return func(c storeInvocation) error {
		actor, err := authenticateActor(c.Context(), c.cfg, c.store)
		if err != nil {
			return err
		}
		return handle(c, actor)
	}
}

func (c storeInvocation) newAdminService() admin.Service { return admin.Service{Store: c.store} }
