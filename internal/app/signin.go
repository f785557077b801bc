package app

import (
	"log/slog"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/oauth/signin"
	"github.com/sentinel/sentinel/internal/store"
)

// EnableSignIn makes each server that supports sign-in use the tokens in tokenStore, which is nil if no
// store exists. It must be called before the first request.
func (servers Servers) EnableSignIn(cfg *config.Config, tokenStore *store.Store, logger *slog.Logger) {
	for i := range servers {
		server := &servers[i]
		if !server.Config.SupportsSignIn() {
			continue
		}
		var options mcpclient.SignInOptions
		if tokenStore != nil {
			server.SignIn = signin.New(signin.Options{Store: tokenStore, Logger: logger, Server: server.Config, FetchChallenge: server.FetchChallenge, IsProtected: server.IsProtected})
			options.Tokens, server.entry.WaitForSignIn = server.SignIn, server.SignIn.WaitForSignIn
		}
		options.ExplainSignIn = newSignInExplainer(cfg, *server)
		server.SetSignIn(options)
	}
}

// newSignInExplainer returns [mcpclient.SignInOptions.ExplainSignIn] for server. Only the operator's own
// account is told the paths in the command.
func newSignInExplainer(cfg *config.Config, server Server) func(account.ID) (instruction, link string) {
	name := quoteShellWord(server.Config.Name)
	return func(owner account.ID) (instruction, link string) {
		switch {
		case owner == account.ID{Tenant: authn.DefaultTenant}:
			return "run `" + formatLoginPrefix(cfg) + " login " + name + "`", ""
		case owner.User == "":
			return "ask Sentinel's operator to run `sentinel login --tenant " + quoteShellWord(owner.Tenant) + " " + name + "`", ""
		case !cfg.Dashboard || cfg.PublicURL == "" || server.SignIn == nil:
			return "ask Sentinel's operator to set public_url and enable the console, in which users sign in", ""
		}
		link = server.SignIn.FormatLink(cfg.PublicURL, owner)
		return "the user must open " + link + " and then repeat the call", link
	}
}

// formatLoginPrefix is [FormatCommandPrefix] for a command that also needs the servers of cfg.
func formatLoginPrefix(cfg *config.Config) string {
	if cfg.Postgres == nil && cfg.File != "" {
		return FormatCommandPrefix(cfg) + " -c " + quoteShellWord(cfg.File)
	}
	return FormatCommandPrefix(cfg)
}

// listSignInServices returns the services of the current servers that support sign-in.
func (a *App) listSignInServices() (services []*signin.Service) {
	for _, server := range a.current.Load().servers {
		if server.SignIn != nil {
			services = append(services, server.SignIn)
		}
	}
	return services
}
