package app

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/server"
)

// frontend contains the components of `serve` that a reload updates.
type frontend struct {
	server        *server.Server
	authenticator *authn.Authenticator
	files         *listenerFileSource
	isTrusted     bool // the argument of registerOperatorSettings at start-up
}

// candidate is a configuration and the content of its files, validated but not applied.
type candidate struct {
	cfg      *config.Config
	policies Policies
	// The remaining fields are set only for `serve`.
	listenerFiles *listenerFiles
	credentials   authn.Credentials
}

// loadCandidate reads the files that cfg names.
func (a *App) loadCandidate(cfg *config.Config) (next candidate, err error) {
	next.cfg = cfg
	next.policies, err = LoadPolicies(cfg)
	if a.frontend == nil {
		return next, err
	}
	var filesErr, credentialsErr error
	next.listenerFiles, filesErr = loadListenerFiles(cfg)
	next.credentials, credentialsErr = loadCredentials(cfg)
	return next, errors.Join(err, filesErr, credentialsErr)
}

// applyCandidate starts the new tool servers of next, writes event to the audit log, and replaces the
// current generation. If one of the first two steps fails, the current generation stays in use.
func (a *App) applyCandidate(ctx context.Context, next candidate, event *audit.ConfigReloaded) error {
	policyFiles := engine.PolicyFiles{
		Default: next.policies.Default, ByTenant: next.policies.ByTenant, Flags: next.cfg.Starter,
		Disk: newDisk(next.cfg), CheckRateLimit: toolLimits{cfg: next.cfg}.Check,
	}
	if err := a.Engine.CheckPolicyFiles(ctx, policyFiles); err != nil {
		return err
	}
	if err := a.startLimiterPolling(ctx, next.cfg); err != nil {
		return err
	}
	previous := a.current.Load()
	current := &generation{next.cfg, next.policies, a.newServers(next.cfg)}
	current.servers.reuseUnchanged(previous.servers)
	staged := a.Gateway.Registry().StageServers(current.servers.ListRegistryEntries())
	err := errors.Join(config.Invalid(staged.WaitForListings(ctx)), ctx.Err())
	event.ChangedKeys, event.PolicyFiles = previous.cfg.ListChangedKeys(next.cfg), current.listChangedPolicyFiles(previous)
	if err == nil && a.frontend != nil && slices.Contains(event.ChangedKeys, "roles") {
		err = registerOperatorSettings(ctx, a.Store, next.cfg, a.frontend.isTrusted)
	}
	if err == nil {
		err = a.Store.RecordAdminEvent(ctx, event)
	}
	if err == nil {
		err = a.HTTPLimiter.Update(mergeLimitPolicies(previous.cfg, next.cfg))
	}
	if err != nil {
		staged.Discard()
		current.servers.subtract(previous.servers).Close()
		return err
	}

	a.current.Store(current)
	a.Engine.SetPolicyFiles(policyFiles)
	staged.Commit()
	for _, removed := range previous.servers.subtract(current.servers) {
		a.retireServer(removed)
	}
	return errors.Join(a.updateFrontend(ctx, next), a.HTTPLimiter.Update(next.cfg.Config))
}

// mergeLimitPolicies returns the rate limit settings of next, with the policies that only previous has.
// During the swap, the routes and tools of both configurations are charged.
func mergeLimitPolicies(previous, next *config.Config) ratelimits.Config {
	merged := next.Config
	merged.Policies = map[string]ratelimits.Policy{}
	maps.Copy(merged.Policies, previous.Policies)
	maps.Copy(merged.Policies, next.Policies)
	return merged
}

func (a *App) updateFrontend(ctx context.Context, next candidate) error {
	if a.frontend == nil {
		return nil
	}
	a.Verifier.SetPlans(next.cfg.CollectPlans())
	a.frontend.authenticator.Replace(a.newAuthenticator(ctx, next.credentials))
	a.frontend.files.Store(next.listenerFiles)
	if a.Envoy != nil {
		a.Envoy.SetRules(next.listenerFiles.envoy.Rules)
	}
	return errors.Join(a.frontend.server.ApplySettings(a.buildServerSettings()), a.notifier.SetReceivers(ctx, next.cfg.Notify))
}

// describePolicyFiles returns the description of each policy file, by path.
func (g *generation) describePolicyFiles() map[string]audit.PolicyFile {
	files := map[string]audit.PolicyFile{}
	addFile := func(path string, loaded *policy.Policy) {
		sum := sha256.Sum256(loaded.Source())
		files[path] = audit.PolicyFile{Path: audit.Text(path), Version: loaded.Version(), SHA256: hex.EncodeToString(sum[:])}
	}
	if g.cfg.Policy != "" {
		addFile(g.cfg.Policy, g.policies.Default)
	}
	for tenant, path := range g.cfg.TenantPolicies {
		addFile(path, g.policies.ByTenant[tenant])
	}
	return files
}

func (g *generation) listChangedPolicyFiles(previous *generation) (changed []audit.PolicyFile) {
	before, after := previous.describePolicyFiles(), g.describePolicyFiles()
	for _, path := range slices.Sorted(maps.Keys(after)) {
		if before[path] != after[path] {
			changed = append(changed, after[path])
		}
	}
	return changed
}

// retireServer stops toolServer when its calls have ended, or when a is closed.
func (a *App) retireServer(toolServer Server) {
	isIdle := toolServer.entry.Retire()
	a.retiring.add(toolServer)
	a.background.Go(func() {
		select {
		case <-isIdle:
		case <-a.open.Done():
		}
		toolServer.Close()
		a.retiring.remove(toolServer)
	})
}

// retiringServers contains the servers that a reload has removed and that have not stopped. It is safe for
// concurrent use.
type retiringServers struct {
	mu      sync.Mutex
	servers Servers
}

func (r *retiringServers) add(toolServer Server) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers = append(r.servers, toolServer)
}

func (r *retiringServers) remove(toolServer Server) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers = r.servers.subtract(Servers{toolServer})
}

func (r *retiringServers) list() Servers {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.servers)
}
