// Package sandbox runs a command with no network, no credentials and write access to little more
// than a workspace. It uses bubblewrap on Linux and sandbox-exec on macOS.
//
// A program that imports the package can act as the sandbox's helper processes: package
// initialisation recognises their reserved first arguments, and never returns for them.
package sandbox

import (
	"errors"
	"io"
	"path/filepath"
	"syscall"
)

// ErrUnavailable is wrapped by the errors that mean that this machine has no working sandbox.
var ErrUnavailable = errors.New("no working sandbox")

// Spec describes the confinement of a command. All paths are absolute.
type Spec struct {
	// Workspace is writable, except for its protected files. If it is empty, the command gets an
	// empty directory of the conversation.
	Workspace string
	// Directory is the initial working directory. If it is empty or not visible in the sandbox,
	// the command starts in Workspace.
	Directory string
	// StateDirectory belongs to one conversation. It holds the private temporary directory and
	// the quarantined files.
	StateDirectory string
	// CacheDirectory is shared by all conversations of the user. It holds each workspace's
	// caches, and the registry of running commands.
	CacheDirectory string
	// Home is the user's home directory.
	Home string

	ReadPaths  []string
	WritePaths []string
	// HiddenPaths are unreadable even inside a visible directory.
	HiddenPaths []string
	// AllowedHosts are reachable through the proxy. See [NormalizeHost] for their syntax.
	AllowedHosts []string

	// Env is the caller's environment. The command receives only the variables that are known
	// to be harmless.
	Env []string
	// ExtraEnv is added to the command's environment without filtering.
	ExtraEnv []string
}

// GetCacheDirectory returns the Spec.CacheDirectory of the commands that use Sentinel's dataDirectory.
func GetCacheDirectory(dataDirectory string) string { return filepath.Join(dataDirectory, "sandbox") }

// Stdio holds a command's standard streams. A nil stream is the null device.
type Stdio struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Result describes a command that has ended.
type Result struct {
	// ExitCode is the command's exit code, or 128 plus Signal.
	ExitCode int
	// Signal is the signal that ended the command, or zero.
	Signal syscall.Signal
	// Directory is the command's final working directory, or empty if that is unknown or
	// exists only inside the sandbox. See [BuildShellCommand].
	Directory string
	// Quarantined lists the protected files that were moved out of the workspace.
	Quarantined []QuarantinedFile
	// BlockedHosts lists the hosts that the proxy denied, in the syntax of Spec.AllowedHosts.
	BlockedHosts []string
	// HasNetworkError and HasWriteError report that the output contains an error message
	// that the sandbox typically causes.
	HasNetworkError, HasWriteError bool
	// HasCheckoutError reports that Git could not update a protected file.
	HasCheckoutError bool
	// ReplacedPath is the protected file whose replacement from outside ended the command.
	ReplacedPath string
	// RecreatedPath is the protected file whose second quarantine ended the command.
	RecreatedPath string
}

// QuarantinedFile is a protected file that was moved from Path to Destination.
type QuarantinedFile struct{ Path, Destination string }
