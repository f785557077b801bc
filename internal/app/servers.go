package app

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/oauth/signin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Server is a configured tool server.
type Server struct {
	*mcpclient.Server
	Config toolserver.Config
	// SignIn is nil unless [Servers.EnableSignIn] has enabled it.
	SignIn *signin.Service
	entry  *registry.Server
	spec   serverSpec
	roots  *rootHistory
}

// serverSpec contains the inputs of a [Server] that a reload can change.
type serverSpec struct {
	config         toolserver.Config
	timeout        time.Duration
	maxResultBytes int64
	isSingleTenant bool
}

// A failed tool server is reported after at most probeInterval and two probeTimeouts.
const (
	probeInterval = 8 * time.Second
	probeTimeout  = 5 * time.Second
)

// serverCount is the number of servers that NewServers has created.
var serverCount atomic.Int32

// Servers are the tool servers, in configuration order.
type Servers []Server

// NewServers prepares the tool servers, each of which starts when it is first used.
// roots is nil unless the gateway serves one local client, as in `sentinel stdio`.
func NewServers(cfg *config.Config, logger *slog.Logger, roots func(context.Context) (rawjson.Value, error)) Servers {
	guard := rootGuard{cfg, logger, new(rootHistory)}
	isSingleUser := roots != nil
	options := mcpclient.Options{
		Logger: logger, Version: Version,
		ProgressExtendsTimeout: isSingleUser,
		SingleTenant:           isSingleUser || len(cfg.Tokens) <= 1 && cfg.App.MCPAudience == "",
	}
	if roots != nil {
		options.Roots = func(ctx context.Context) (rawjson.Value, error) {
			result, err := roots(ctx)
			return guard.filterRoots(result), err
		}
	}
	if !isSingleUser { // `sentinel stdio` has no reader of the servers' status
		options.ProbeInterval, options.ProbeTimeout = probeInterval, probeTimeout
	}
	var servers Servers
	for _, serverConfig := range cfg.Servers {
		limits := cfg.GetServerLimits(serverConfig)
		spec := serverSpec{cfg.AddOwnPaths(serverConfig), toDuration(limits.DownstreamTimeoutSeconds), limits.MaxResultBytes, options.SingleTenant}
		options.Timeout, options.MaxResultBytes = spec.timeout, int(spec.maxResultBytes)
		server := mcpclient.New(spec.config, options)
		// The engine detects a new process by its restart count, so a replacement server starts from another.
		restartOffset := int(serverCount.Add(1)) << 20
		forAccount := server.For
		if roots != nil || serverConfig.AllowRoots {
			forAccount = func(owner account.ID) mcp.Service { return rootFilteringService{server.For(owner), guard} }
		}
		servers = append(servers, Server{server, serverConfig, nil, &registry.Server{
			Name: serverConfig.Name, Prefix: serverConfig.Prefix, DirectoryArgs: config.DirectoryArgs(serverConfig), AmbiguousBase: config.HasAmbiguousBase(serverConfig),
			IsRemote: serverConfig.URL != "", For: filterTools(serverConfig, forAccount),
			CountRestarts: func() int { return restartOffset + server.Status().Restarts },
			Roots: func(client mcp.Client) bool {
				if roots != nil { // the only client
					return client.Capabilities.Get("roots").Exists()
				}
				return serverConfig.AllowRoots
			},
		}, spec, guard.history})
	}
	return servers
}

// ListRegistryEntries returns the servers' registry entries.
func (servers Servers) ListRegistryEntries() []*registry.Server {
	entries := make([]*registry.Server, len(servers))
	for i, server := range servers {
		entries[i] = server.entry
	}
	return entries
}

// reuseUnchanged replaces each element of servers that has the same settings as one of running by that
// server. The replaced elements must not have been used.
func (servers Servers) reuseUnchanged(running Servers) {
	for i, server := range servers {
		if index := slices.IndexFunc(running, func(other Server) bool { return reflect.DeepEqual(server.spec, other.spec) }); index >= 0 {
			server.Close()
			servers[i] = running[index]
		}
	}
}

// subtract returns the elements of servers that are not in other.
func (servers Servers) subtract(other Servers) Servers {
	return slices.DeleteFunc(slices.Clone(servers), func(server Server) bool {
		return slices.ContainsFunc(other, func(kept Server) bool { return kept.entry == server.entry })
	})
}

// Close closes every server, and blocks until their processes and sessions have ended.
func (servers Servers) Close() {
	var group sync.WaitGroup
	for _, server := range servers {
		group.Go(server.Close)
	}
	group.Wait()
}
