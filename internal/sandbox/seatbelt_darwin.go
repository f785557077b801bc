package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/sentinel/sentinel/internal/sandbox/pid1"
)

// IsConfined reports false, since nothing that a process can observe here identifies the sandbox.
func IsConfined() bool { return false }

// start starts the command, and serves its proxy until ctx ends.
func (l *launch) start(ctx context.Context) (confinedProcess, error) {
	program, err := findSystemProgram("sandbox-exec", l.Spec)
	if err != nil {
		return nil, newUnavailableError("%v", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("cannot start the sandbox's proxy: %w", err)
	}
	go l.proxy.serve(ctx, listener)
	proxyPort := listener.Addr().(*net.TCPAddr).Port

	temporary, cache := resolvePath(l.GetTemporaryDirectory()), resolvePath(l.getBuildCache())
	baseline := l.record.Quarantine.Baseline
	profile := seatbeltProfile{
		readable: append(l.readable, l.executable), writable: l.writable, hidden: slices.Concat(l.hidden, l.survey.Settings),
		private:  []string{temporary, cache},
		readOnly: slices.Concat(slices.Sorted(maps.Keys(baseline.ReadOnly)), baseline.Links),
		ports:    []int{proxyPort},
	}
	for _, rule := range l.rules {
		if rule.isLoopback() {
			profile.ports = append(profile.ports, int(rule.port))
		}
	}
	variables := append(pid1.ListProxyVariables(proxyPort), "TMPDIR="+temporary, "XDG_CACHE_HOME="+cache, "GIT_CONFIG_GLOBAL=/dev/null")
	for _, name := range []string{"GOCACHE", "GOPATH", "npm_config_cache", "PIP_CACHE_DIR", "UV_CACHE_DIR", "CARGO_HOME"} {
		variables = append(variables, name+"="+filepath.Join(cache, name))
	}
	command := exec.Command(program, slices.Concat(profile.buildArguments(), []string{"/usr/bin/env", "--"}, l.argv)...)
	command.Env, command.Dir = l.buildEnvironment(append(variables, l.survey.GitIdentity...)...), l.Directory
	command.Stdin, command.Stdout, command.Stderr = l.streams.stdin, l.streams.stdout, l.streams.stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: l.streams.hasTerminal}
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the sandbox: %w", err)
	}
	return childProcess{command}, nil
}

// requestPause fails for a running command, since macOS cannot enumerate a sandbox's processes.
func requestPause(entry *record, _ string, _ time.Duration) (io.Closer, error) {
	if entry.isOrphaned() {
		return nil, errCommandEnded
	}
	return nil, fmt.Errorf("a confined command is running in the workspace; wait until it ends (suspending it: %w)", errors.ErrUnsupported)
}
