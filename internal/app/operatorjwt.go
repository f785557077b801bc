package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

var (
	errOperatorSettingsDiffer = errors.New("SENTINEL_ADMIN_TOKEN is a JWT, but this configuration's JWT settings and roles are not those " +
		"that `sentinel serve` last started with on this store; pass the server's configuration file")
	errOperatorSettingsConflict = errors.New("the JWT settings or roles have changed, and other Sentinel processes are running on this data directory; " +
		"stop them, start on a terminal, or set SENTINEL_ADMIN_TOKEN to the admin token")
)

// encodeOperatorSettings returns every setting that decides which tokens have an operator role, or nil
// if none has.
func encodeOperatorSettings(cfg *config.Config) []byte {
	jwt := cfg.App.JWTConfig()
	if jwt.AdminAudience == "" {
		return nil
	}
	return rawjson.From([]any{
		string(jwt.Secret), jwt.JWKSURL, jwt.Algorithms, jwt.Issuer, jwt.ExtraIssuers,
		jwt.AdminAudience, jwt.MCPAudience, jwt.Audience, jwt.ExtraAudiences,
		jwt.AudienceClaim, jwt.TenantClaim, jwt.UserClaim, jwt.GroupsClaim, cfg.Roles,
	}).Bytes()
}

// registerOperatorSettings stores the operator settings of cfg in opened. An agent can start a second
// server that trusts its own keys, so new settings fail unless isTrusted is true.
func registerOperatorSettings(ctx context.Context, opened *store.Store, cfg *config.Config, isTrusted bool) error {
	settings := encodeOperatorSettings(cfg)
	isRegistered, err := opened.HasOperatorSettings(ctx, settings)
	switch {
	case err != nil || isRegistered:
		return err
	case isTrusted || admin.HasTerminal():
		return opened.RegisterOperatorSettings(ctx, settings)
	case settings == nil: // this server grants no role, and the running server keeps its registration
		return nil
	}
	return config.Invalid(errOperatorSettingsConflict)
}

// IdentifyOperatorJWT verifies cfg.OperatorJWT for a command. The command's caller chooses cfg, so its
// operator settings must be those registered in opened, which is nil if no store exists.
func IdentifyOperatorJWT(ctx context.Context, cfg *config.Config, opened *store.Store, logger *slog.Logger) (authn.Principal, error) {
	if opened == nil {
		return authn.Principal{}, admin.ErrNeverStarted
	}
	if isRegistered, err := opened.HasOperatorSettings(ctx, encodeOperatorSettings(cfg)); err != nil {
		return authn.Principal{}, err
	} else if !isRegistered {
		return authn.Principal{}, errOperatorSettingsDiffer
	}
	jwtConfig := cfg.App.JWTConfig()
	verifier := authn.NewTokenVerifier(ctx, jwtConfig, nil, logger)
	defer verifier.Close()
	caller, err := verifier.ForOperators(jwtConfig).IdentifyOperator(string(cfg.OperatorJWT), cfg.Roles)
	if err != nil {
		return authn.Principal{}, fmt.Errorf("the JWT in SENTINEL_ADMIN_TOKEN is rejected: %w", err)
	}
	return caller, nil
}
