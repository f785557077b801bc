// Package agents_test drives Claude Code, Codex and Gemini CLI against a scripted model.
package agents_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
)

// smallDiskVariable holds the mount point of a small tmpfs. It is set only inside the namespaces.
const smallDiskVariable = "TEST_AGENTS_SMALL_DISK"

// namespaceArgs give the tests a network with only loopback, and a user other than root.
var namespaceArgs = []string{"--dev-bind", "/", "/", "--unshare-net", "--unshare-user", "--uid", "1000", "--gid", "1000", "--die-with-parent"}

// TestMain executes the test binary again in new namespaces. Without them, every test skips.
func TestMain(m *testing.M) {
	if os.Getenv(smallDiskVariable) != "" || exec.Command("bwrap", append(namespaceArgs, "true")...).Run() != nil {
		harness.Main(m)
		return
	}
	if err := runInNamespaces(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInNamespaces() error {
	download := exec.Command("go", "list", "-deps", "./cmd/sentinel") // the build will have no network
	download.Dir, download.Stderr = testenv.GetRepositoryPath(), os.Stderr
	if err := download.Run(); err != nil {
		return err
	}
	smallDisk, err := os.MkdirTemp("", "sentinel-small-disk")
	if err != nil {
		return err
	}
	defer os.Remove(smallDisk)
	mountArgs := []string{"--size", fmt.Sprint(8 << 20), "--tmpfs", smallDisk, "--setenv", smallDiskVariable, smallDisk}
	cmd := exec.Command("bwrap", slices.Concat(namespaceArgs, mountArgs, os.Args)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func assertNotContains(t *testing.T, subject, got, unexpected string) {
	t.Helper()
	if strings.Contains(got, unexpected) {
		t.Errorf("%s: got %.1500q, expected it not to contain %q", subject, got, unexpected)
	}
}
