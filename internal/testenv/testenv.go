// Package testenv starts the real programs that tests run against, each on a dedicated loopback port
// or socket, and stops them when the test ends.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/testenv/launch"
)

// SkipMissingDependency skips tb because the dependency named by description is missing. Under
// scripts/test, which installs every dependency, it fails tb instead.
func SkipMissingDependency(tb testing.TB, description string) {
	tb.Helper()
	if os.Getenv("TEST_REQUIRE_PROGRAMS") != "" {
		tb.Fatalf("%s is missing", description)
	}
	skipTest(tb, description+" is missing; scripts/test installs it")
}

// skipTest skips tb and prints reason to stderr, since go test prints a skip only with -v.
func skipTest(tb testing.TB, reason string) {
	tb.Helper()
	fmt.Fprintf(os.Stderr, "SKIP %s: %s\n", tb.Name(), reason)
	tb.Skip(reason)
}

// RequireProgram returns the path of the executable name on PATH, and calls [SkipMissingDependency] if
// there is none.
func RequireProgram(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		SkipMissingDependency(tb, name)
	}
	return path
}

// repositoryRoot is the nearest ancestor of the initial working directory that contains this package.
// Source paths cannot locate it, because tests are built with -trimpath.
var repositoryRoot = func() string {
	directory, _ := os.Getwd()
	for ; directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		if _, err := os.Stat(filepath.Join(directory, "internal", "testenv")); err == nil {
			break
		}
	}
	return directory
}()

// GetRepositoryPath joins elem to the repository root, and returns the resulting path.
func GetRepositoryPath(elem ...string) string {
	return filepath.Join(append([]string{repositoryRoot}, elem...)...)
}

// FreeAddress calls [launch.FreeAddress], and fails tb on error.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	address, err := launch.FreeAddress()
	if err != nil {
		tb.Fatal(err)
	}
	return address
}

// WaitUntil polls until done reports true. The timeout is long, because it expires only in a failing
// test.
func WaitUntil(tb testing.TB, description string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("timed out waiting until %s", description)
		}
	}
}
