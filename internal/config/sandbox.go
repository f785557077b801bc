package config

import (
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/sandbox"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// checkSandbox validates the sandbox of server, whose node is at.
func checkSandbox(server *toolserver.Config, at strictdecode.Value) {
	if !server.Sandbox.IsEnabled {
		return
	}
	for i, host := range server.Sandbox.AllowHosts {
		if _, err := sandbox.NormalizeHost(host); err != nil {
			at.At("allow_hosts").Index(i).Errorf("must be HOST or HOST:PORT, with no scheme, path or wildcard; a loopback host needs the port")
		}
	}
	if destination.IsTooBroad(resolvePath(server.Dir, "."), destination.NewDisk()) {
		at.Errorf("the working directory is writable, so it cannot be the home directory or contain it; set cwd")
	}
}

// AddOwnPaths returns server with the files that its sandbox must hide.
func (c *Config) AddOwnPaths(server toolserver.Config) toolserver.Config {
	if server.Sandbox.IsEnabled {
		server.Sandbox.DataDir, server.Sandbox.HiddenPaths = c.DataDir, c.ListSourcePaths()
	}
	return server
}
