//go:build !linux && !darwin

package sandbox

import (
	"context"
	"fmt"
	"runtime"
	"time"
)

// Run reports that this platform has no sandbox.
func Run(ctx context.Context, _ Spec, _ []string, _ Stdio) (Result, error) {
	return Result{}, SelfTest(ctx)
}

// SelfTest reports that this platform has no sandbox.
func SelfTest(context.Context) error {
	return fmt.Errorf("%w: Sentinel has none for %s; use Linux, WSL 2 or macOS", ErrUnavailable, runtime.GOOS)
}

// BuildShellCommand returns the arguments that run script in shell.
func BuildShellCommand(shell, script string) []string { return []string{shell, "-c", script} }

// IsConfined reports false.
func IsConfined() bool { return false }

// Pause does nothing, since no confined command can be running.
func Pause(context.Context, Spec, string, time.Duration) error { return nil }

// Resume does nothing.
func Resume(context.Context, Spec, string) error { return nil }

// Sweep does nothing.
func Sweep(context.Context, Spec) (Result, error) { return Result{}, nil }

// AcceptFile does nothing.
func AcceptFile(Spec, string) error { return nil }

// AcceptChanges does nothing.
func AcceptChanges(Spec, time.Time) error { return nil }

// PauseRunning does nothing.
func PauseRunning(context.Context, Spec, string, time.Duration) error { return nil }

// ContainsProtected reports false, which leaves the decision to the policy.
func ContainsProtected(context.Context, Spec, []string) (bool, error) { return false, nil }

// GetTemporaryDirectory returns "", since no command has a private temporary directory.
func (Spec) GetTemporaryDirectory() string { return "" }
