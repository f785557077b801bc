package app

import (
	"context"
	"errors"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/datadir"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

var errAdminTokenConflict = errors.New("SENTINEL_ADMIN_TOKEN is not the admin token of the Sentinel processes that are running on this data directory; use their token, or another data directory")

// registerAdminToken stores token, unless it is empty, as the admin token in opened. The process stays
// registered in the data directory until ctx is done.
//
// An agent can start a second process with an arbitrary token. Therefore, while another process is
// running, a new configured token fails with errAdminTokenConflict, unless the caller has a terminal
// or cfg.SecretKey is set.
//
// registerSettings is nil unless the process serves the API. Its argument reports whether the process
// may register new settings for operators' JWTs.
func registerAdminToken(ctx context.Context, opened *store.Store, cfg *config.Config, token strictdecode.Secret, registerSettings func(isTrusted bool) error) error {
	dir := datadir.Dir(cfg.DataDir)
	register := func(isOnlyProcess bool) error {
		if token == "" {
			return nil
		}
		if cfg.AdminToken != "" && cfg.SecretKey == "" && !isOnlyProcess && !admin.HasTerminal() {
			_, err := admin.Service{Store: opened}.AuthenticateToken(ctx, token, dir)
			if errors.Is(err, admin.ErrInvalidToken) {
				return config.Invalid(errAdminTokenConflict)
			} else if err != nil {
				return err
			}
		}
		if registerSettings != nil {
			isTrusted := isOnlyProcess || cfg.AdminToken != "" || cfg.SecretKey != ""
			if err := registerSettings(isTrusted); err != nil {
				return err
			}
		}
		return opened.RegisterAdminToken(ctx, string(token))
	}
	if cfg.SecretKey != "" { // no process opens this store without the key, and dir may not exist
		return register(false)
	}
	return dir.RegisterProcess(ctx, register)
}

// registerConfiguredAdminToken calls registerAdminToken with cfg.AdminToken and ignores
// errAdminTokenConflict. It is for a process that serves no admin API.
func registerConfiguredAdminToken(ctx context.Context, opened *store.Store, cfg *config.Config) error {
	if err := registerAdminToken(ctx, opened, cfg, cfg.AdminToken, nil); !errors.Is(err, errAdminTokenConflict) {
		return err
	}
	return nil
}
