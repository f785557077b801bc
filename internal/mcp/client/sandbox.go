package client

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp/client/process"
	"github.com/sentinel/sentinel/internal/sandbox"
)

// startChild starts the command of config, confined if config says so.
func (s *Server) startChild(config toolserver.Config, args []string) (*process.Child, error) {
	if !config.Sandbox.IsEnabled {
		return process.Start(config.Command, args, buildEnvironment(config), config.Dir)
	}
	spec, err := buildSandboxSpec(config)
	if err == nil {
		err = sandbox.SelfTest(s.ctx)
	}
	if err != nil {
		return nil, err
	}
	argv, env, err := sandbox.WrapCommand(spec, append([]string{config.Command}, args...))
	if err != nil {
		return nil, err
	}
	return process.Start(argv[0], argv[1:], env, config.Dir)
}

// buildSandboxSpec makes the server's working directory its workspace.
func buildSandboxSpec(config toolserver.Config) (sandbox.Spec, error) {
	workspace, err := filepath.Abs(config.Dir)
	if err != nil {
		return sandbox.Spec{}, err
	}
	home, err := os.UserHomeDir()
	directory := sandbox.GetCacheDirectory(config.Sandbox.DataDir)
	spec := sandbox.Spec{
		Workspace: workspace, Home: home, CacheDirectory: directory, StateDirectory: filepath.Join(directory, "servers"),
		ReadPaths: config.Sandbox.Read, WritePaths: config.Sandbox.Write, AllowedHosts: config.Sandbox.AllowHosts,
		HiddenPaths: append([]string{config.Sandbox.DataDir}, config.Sandbox.HiddenPaths...),
		Env:         os.Environ(),
	}
	if filepath.IsAbs(config.Command) && !strings.HasPrefix(config.Command, workspace+string(filepath.Separator)) {
		spec.ReadPaths = append([]string{config.Command}, spec.ReadPaths...)
	}
	for name, value := range config.Env {
		spec.ExtraEnv = append(spec.ExtraEnv, name+"="+string(value))
	}
	return spec, err
}
