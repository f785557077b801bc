// Package harness runs the sentinel binary in isolated test environments, and provides mock tool
// servers and clients.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/sentinel/sentinel/internal/testenv"
)

var binaryDir string

// Main runs the tests of a package. [Build] writes its binaries to TEST_BINARY_DIR, where packages share
// them, or otherwise to a temporary directory. TEST_BINARY_DIR must not have binaries of other sources.
func Main(m *testing.M) {
	binaryDir = os.Getenv("TEST_BINARY_DIR")
	if binaryDir == "" {
		var err error
		if binaryDir, err = os.MkdirTemp("", "sentinel-e2e"); err != nil {
			panic(err)
		}
		defer os.RemoveAll(binaryDir)
	}
	m.Run()
}

var builds sync.Map

// Build compiles the main package pkg once with flags, and returns the path of the binary.
func Build(tb testing.TB, pkg string, flags ...string) string {
	tb.Helper()
	build, _ := builds.LoadOrStore(fmt.Sprint(pkg, flags), sync.OnceValues(func() (string, error) {
		path := filepath.Join(binaryDir, strings.Join(flags, ""), filepath.Base(pkg))
		lock := flock.New(filepath.Join(binaryDir, "build.lock"))
		if err := lock.Lock(); err != nil {
			return "", err
		}
		defer lock.Close()
		if _, err := os.Stat(path); err == nil { // another package has built it
			return path, nil
		}
		cmd := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-w", "-o", path}, flags, []string{pkg})...)
		cmd.Dir = testenv.GetRepositoryPath()
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w\n%s", err, output)
		}
		return path, nil
	}))
	path, err := build.(func() (string, error))()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

// BuildSentinel returns the path of the sentinel binary. The race detector is enabled in that binary
// if TEST_RACE_BINARY is set, or if it is enabled in the test binary.
func BuildSentinel(tb testing.TB) string {
	tb.Helper()
	info, _ := debug.ReadBuildInfo()
	if os.Getenv("TEST_RACE_BINARY") != "" || slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return Build(tb, "./cmd/sentinel", "-race")
	}
	return Build(tb, "./cmd/sentinel")
}
