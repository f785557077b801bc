//go:build release && linux

// Package release_test installs HEAD by each documented method, outside the checkout, and smoke-tests
// the result. The first run compiles every package:
//
//	go test -tags release -count 1 ./e2e/release
package release_test

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const module = "github.com/sentinel/sentinel"

func TestMain(m *testing.M) { harness.Main(m) }

func TestArchive(t *testing.T) {
	clone, version := cloneWithTag(t)
	sums := runCommand(t, clone, "scripts/release", version, "linux/"+runtime.GOARCH)
	dist, name := filepath.Join(clone, "dist"), fmt.Sprintf("sentinel_%s_linux_%s", version[1:], runtime.GOARCH)
	assertEqual(t, runCommand(t, dist, "sha256sum", "-c", "sentinel_"+version[1:]+"_checksums.txt"), name+".tar.gz: OK")

	extractDir := t.TempDir()
	runCommand(t, extractDir, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"))
	unpacked := filepath.Join(extractDir, name)
	binary := filepath.Join(unpacked, "sentinel")
	assertStaticallyLinked(t, binary)
	runSmokeTest(t, binary, version)
	runCommand(t, unpacked, binary, "check", "--offline", "-c", "sentinel.example.json", "--data-dir", t.TempDir())

	expectedFiles := strings.Fields(`LICENSE README.md CHANGELOG.md docs/operations.md licenses/go/LICENSE
		completions/sentinel.bash completions/_sentinel completions/sentinel.fish completions/sentinel.ps1`)
	info, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	for _, linked := range info.Deps {
		expectedFiles = append(expectedFiles, "licenses/"+linked.Path+"/L[Ii][Cc]*")
	}
	for _, pattern := range expectedFiles {
		if found, _ := filepath.Glob(filepath.Join(unpacked, pattern)); len(found) == 0 {
			t.Errorf("the archive has no %s", pattern)
		}
	}
	assertEqual(t, runCommand(t, unpacked, "bash", "-c", ". completions/sentinel.bash && complete -p sentinel | grep -c __start_sentinel"), "1")

	another, _ := cloneWithTag(t)
	assertEqual(t, runCommand(t, another, "bash", "-c", `umask 077; TZ=Asia/Tokyo scripts/release "$@"`, "", version, "linux/"+runtime.GOARCH), sums)
}

func TestInstallFromGit(t *testing.T) {
	clone, version := cloneWithTag(t)
	bin := t.TempDir()
	// GOMODCACHE is temporary, so the test tag never enters the real module cache, which only supplies
	// dependencies.
	for name, value := range map[string]string{
		"GOPROXY":    "file://" + runCommand(t, clone, "go", "env", "GOMODCACHE") + "/cache/download," + runCommand(t, clone, "go", "env", "GOPROXY"),
		"GOMODCACHE": t.TempDir(), "GOBIN": bin, "GOPRIVATE": module, "GONOPROXY": module, "GONOSUMDB": "*",
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + clone + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
		"GIT_ALLOW_PROTOCOL": "file",
		"CGO_ENABLED":        "0", "GOFLAGS": "-trimpath -modcacherw", // lets `go install` reuse the packages compiled for the release archive
	} {
		t.Setenv(name, value)
	}

	t.Run("go install", func(t *testing.T) {
		runCommand(t, t.TempDir(), "go", "install", module+"/cmd/sentinel@"+version)
		runSmokeTest(t, filepath.Join(bin, "sentinel"), version)
	})

	t.Run("the library", func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/importer")))
		runCommand(t, dir, "go", "mod", "init", "importer")
		runCommand(t, dir, "go", "get", module+"/ratelimit@"+version)
		runCommand(t, dir, "go", "build")
		assertEqual(t, runCommand(t, dir, "./importer"), "200\n429")
		linked := runCommand(t, dir, "go", "version", "-m", "importer") + "\n" + runCommand(t, dir, "go", "list", "-deps")
		assertEqual(t, strings.Contains(linked, module+"\t"+version), true)
		assertEqual(t, regexp.MustCompile(`(?m)^database/sql$|sqlite|pgx|/mcp|modelcontextprotocol|/console|/store$`).FindString(linked), "")
	})
}

// cloneWithTag clones the repository, and tags HEAD with the newest version in the changelog.
func cloneWithTag(t *testing.T) (dir, version string) {
	dir = t.TempDir()
	runCommand(t, dir, "git", "clone", "--no-tags", testenv.GetRepositoryPath(), ".")
	version = "v" + strings.TrimPrefix(runCommand(t, dir, "grep", "-m1", "^## [0-9]", "CHANGELOG.md"), "## ")
	runCommand(t, dir, "git", "-c", "tag.gpgSign=false", "tag", version)
	return dir, version
}

func assertStaticallyLinked(t *testing.T, binary string) {
	file, err := elf.Open(binary)
	require.NoError(t, err)
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("got ELF segment %v, expected a statically linked binary", segment.Type)
		}
	}
}

func runSmokeTest(t *testing.T, binary, version string) {
	application := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer application.Close()
	limits, err := os.ReadFile("testdata/importer/limits.yaml")
	require.NoError(t, err)
	proxy := fmt.Sprintf("proxy: {listen: '127.0.0.1:0', upstream: %q, routes: [{match: /, endpoint_id: login}]}", application.URL)
	testEnv := harness.NewTestEnv(t, "PATH=").WithGateway(harness.NewToolServer(t, "read", "send"),
		"tools: {read: {effect: read}, send: {effect: write, targets: {to: email}}}", string(limits)+proxy)
	testEnv.Binary = binary
	assertEqual(t, testEnv.Output("version"), "sentinel "+version)

	server := testEnv.Serve()
	for _, expected := range []int{http.StatusOK, http.StatusTooManyRequests} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.WaitForOutput(`Proxy +(\S+)\n`), nil)
		require.NoError(t, err)
		assertEqual(t, harness.Send(request).Status, expected)
	}
	agent := server.NewAgent(testEnv.Output("token"))
	assertEqual(t, agent.Call("read", `{}`), "ok")
	assertEqual(t, strings.HasPrefix(agent.Call("send", `{"to":"eve@evil.test"}`), "SENTINEL blocked 'send'"), true)
	assertEqual(t, server.Do(http.MethodGet, "/", "", "").Status, http.StatusOK)
	assertEqual(t, strings.HasPrefix(testEnv.Output("audit", "verify"), "OK"), true)
	smokeTestHooks(t, binary)
}

// runCommand runs a command that must succeed, and returns its trimmed standard output.
func runCommand(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output))
}

func assertEqual[T comparable](t *testing.T, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("got %v, expected %v", got, expected)
	}
}
