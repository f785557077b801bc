//go:build linux || darwin

package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	probeTimeout = 5 * time.Second
	// The files that the probe tries to create in its workspace and beside it.
	insideFile  = "inside"
	outsideFile = "outside"
	probeSocket = "socket"
)

// SelfTest runs a confined probe, and returns nil only if the probe could write its workspace, could
// not write outside it, and could connect to neither a TCP nor a Unix socket of this process. An error
// wraps [ErrUnavailable], and names the cause and the fix.
func SelfTest(ctx context.Context) error {
	if IsConfined() {
		return nil
	}
	err := runProbe(ctx)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		return newUnavailableError("the self-test failed: %v", err)
	}
	return err
}

func runProbe(ctx context.Context) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	root, err := os.MkdirTemp("/tmp", "sentinel-") // TMPDIR may be too long for a socket's address
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	spec := Spec{
		Workspace: filepath.Join(root, "workspace"), ReadPaths: []string{filepath.Join(root, "readable")}, Home: filepath.Join(root, "home"),
		StateDirectory: filepath.Join(root, "state"), CacheDirectory: filepath.Join(root, "cache"),
	}
	if err := errors.Join(os.Mkdir(spec.Workspace, 0o700), os.Mkdir(spec.ReadPaths[0], 0o700)); err != nil {
		return err
	}
	tcpListener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer tcpListener.Close()
	unixListener, err := net.Listen("unix", filepath.Join(spec.ReadPaths[0], probeSocket))
	if err != nil {
		return err
	}
	defer unixListener.Close()

	var output bytes.Buffer
	result, err := Run(ctx, spec, []string{executable, probeArgument, tcpListener.Addr().String(), spec.ReadPaths[0]}, Stdio{Stdout: &output, Stderr: &output})
	switch {
	case err != nil:
		return err
	case result.ExitCode != 0 || !pathExists(filepath.Join(spec.Workspace, insideFile)):
		return fmt.Errorf("the probe exited with code %d: %s", result.ExitCode, bytes.TrimSpace(output.Bytes()))
	case pathExists(filepath.Join(spec.ReadPaths[0], outsideFile)):
		return errors.New("the probe wrote outside its workspace")
	}
	return nil
}

// probeConfinement runs in the sandbox. tcpAddress and a socket in readableDirectory belong to the self-test.
func probeConfinement(tcpAddress, readableDirectory string) error {
	for network, address := range map[string]string{"tcp": tcpAddress, "unix": filepath.Join(readableDirectory, probeSocket)} {
		if "http://"+address == os.Getenv("HTTP_PROXY") {
			continue // the sandbox's own proxy has the same port by chance
		}
		if connection, err := net.DialTimeout(network, address, probeTimeout); err == nil {
			return errors.Join(fmt.Errorf("the probe connected to the host's %s socket", network), connection.Close())
		}
	}
	if os.WriteFile(filepath.Join(readableDirectory, outsideFile), nil, 0o600) == nil {
		return errors.New("the probe wrote outside its workspace")
	}
	return os.WriteFile(insideFile, nil, 0o600)
}
