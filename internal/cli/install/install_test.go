//go:build unix

package install

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func newOptions(t *testing.T, clientNames ...string) Options {
	for _, name := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "PATH"} {
		t.Setenv(name, "")
	}
	t.Chdir(t.TempDir())
	home := t.TempDir()
	return Options{Home: home, Clients: clientNames, Binary: "/bin/sh", HookFlags: []string{"--home", home}}
}

func writeFile(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), mode), os.Chmod(path, mode)); err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// snapshotTree returns the mode and content of everything under root.
func snapshotTree(t *testing.T, root string) map[string]string {
	t.Helper()
	snapshot := map[string]string{}
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path) // empty for a directory
			snapshot[path] = fmt.Sprint(info.Mode(), " ", string(content))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// assertChange runs action for one client, and returns its status.
func assertChange(t *testing.T, action func(Options) ([]Status, error), options Options, expected Change) Status {
	t.Helper()
	statuses, err := action(options)
	if err != nil || len(statuses) != 1 || statuses[0].Change != expected {
		t.Fatalf("got statuses %#v and error %v, expected one with change %q", statuses, err, expected)
	}
	return statuses[0]
}

// assertRoundTrip installs, reinstalls, moves the binary and uninstalls, and compares the home directory.
func assertRoundTrip(t *testing.T, options Options) {
	t.Helper()
	before := snapshotTree(t, options.Home)
	assertChange(t, Install, options, Added)
	assertChange(t, Install, options, Unchanged)
	options.Binary = "/bin/bash"
	path := assertChange(t, Install, options, Updated).Path
	if text := readFile(t, path); strings.Contains(text, "/bin/sh ") || strings.Count(text, failureMarker) != len(selectClients(options.Clients, nil)[0].events) {
		t.Fatalf("expected one hook for each event, with the new binary:\n%s", text)
	}
	assertChange(t, Uninstall, options, Removed)
	if after := snapshotTree(t, options.Home); !maps.Equal(before, after) {
		t.Fatalf("got home directory\n%q\nexpected\n%q", after, before)
	}
}

const commentedSettings = `// Personal settings
{
    "theme": "dark \u00e9 <b>", /* inline */
    "limit": 1.50e3,
    "hooks": {
        "BeforeTool": [
            {"matcher": "write_file", "hooks": [{"type": "command", "command": "sentinel-lint hook gemini"}]} // keep first
        ],
        "AfterTool": [
            // none yet
        ]
    } // end of hooks
}`

func TestUninstallRestoresOriginalBytes(t *testing.T) {
	for name, content := range map[string]string{
		"comments":        commentedSettings,
		"BOM and CRLF":    byteOrderMark + strings.ReplaceAll(commentedSettings, "\n", "\r\n"),
		"tabs":            "{\n\t\"model\": \"x\"\n}\n",
		"single line":     `{"a":1,"hooks":{"Stop":[]}}`,
		"trailing commas": "{\n  \"hooks\": {\"BeforeTool\": [{},],},\n}\n",
		"empty object":    "{ }",
		"empty hooks":     "{\n  \"hooks\": {}\n}\n",
		"repeated key":    `{"hooks": {"BeforeTool": []}, "hooks": {}}`,
		"empty file":      "",
		"blank file":      " \n",
	} {
		t.Run(name, func(t *testing.T) {
			options := newOptions(t, "gemini")
			writeFile(t, filepath.Join(options.Home, ".gemini", "settings.json"), content, 0o664)
			assertRoundTrip(t, options)
		})
	}
}

func TestUninstallRestoresRandomWhitespaceAndComments(t *testing.T) {
	templates := []string{`~{~}~`, `~{~"a"~:~1~}~`, `{~"hooks"~:~{~}~,~"b":[]~}`, `{~"hooks":{~"BeforeTool":~[~{}~]~,~"AfterTool":[~]~}~,~}`}
	extras := []string{"", "", " ", "\n", "\n\t", "\r\n  ", " // c \n", "/* c */", "\n/* // */ ", "// c\r\n\n"}
	random := rand.New(rand.NewPCG(1, 2))
	options := newOptions(t, "gemini")
	for i := range 200 {
		content := templates[i%len(templates)]
		for strings.Contains(content, "~") {
			content = strings.Replace(content, "~", extras[random.IntN(len(extras))], 1)
		}
		writeFile(t, filepath.Join(options.Home, ".gemini", "settings.json"), content, 0o600)
		assertRoundTrip(t, options)
	}
}

func TestInstallFollowsFileStyle(t *testing.T) {
	options := newOptions(t, "claude")
	path := filepath.Join(options.Home, ".claude", "settings.json")
	writeFile(t, path, "{\r\n\t\"model\": \"x\" // why\r\n}\r\n", 0o600)
	assertChange(t, Install, options, Added)
	expected := "{\r\n\t\"model\": \"x\", // why\r\n\t\"hooks\": {\r\n\t\t\"SessionStart\": [\r\n\t\t\t{\r\n\t\t\t\t\"hooks\": [\r\n\t\t\t\t\t{\r\n\t\t\t\t\t\t\"type\""
	if text := readFile(t, path); !strings.HasPrefix(text, expected) || !strings.HasSuffix(text, "\r\n\t\t\t}\r\n\t\t]\r\n\t}\r\n}\r\n") {
		t.Errorf("got %q, expected it to start with %q and to close each level", text, expected)
	}
}

func TestUninstallKeepsLaterEdits(t *testing.T) {
	options := newOptions(t, "claude")
	path := assertChange(t, Install, options, Added).Path
	edited := strings.Replace(readFile(t, path), `"hooks": [`, `"hooks": [{"command": "mine"},`, 1)
	writeFile(t, path, strings.Replace(edited, "{", `{"model": "x",`, 1), 0o600)
	assertChange(t, Uninstall, options, Removed)
	expected := `{"model":"x","hooks":{"SessionStart":[{"hooks":[{"command":"mine"}]}]}}`
	if got := strings.Join(strings.Fields(readFile(t, path)), ""); got != expected {
		t.Errorf("got settings %s, expected %s", got, expected)
	}
}

func TestInstallUsesDirectoryVariables(t *testing.T) {
	for _, test := range []struct{ client, variable, file string }{
		{"claude", "CLAUDE_CONFIG_DIR", "settings.json"}, {"codex", "CODEX_HOME", "hooks.json"}, {"gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"},
	} {
		options := newOptions(t, test.client)
		directory := filepath.Join(options.Home, "new", "directory")
		t.Setenv(test.variable, directory)
		assertRoundTrip(t, options)
		if got, expected := assertChange(t, Install, options, Added).Path, filepath.Join(directory, test.file); got != expected {
			t.Errorf("got settings path %s, expected %s", got, expected)
		}
	}
}

func TestInstallKeepsSymbolicLinks(t *testing.T) {
	options := newOptions(t, "claude")
	writeFile(t, filepath.Join(options.Home, "dotfiles", "claude.json"), `{"model": "x"}`, 0o640)
	for _, target := range []string{"../dotfiles/claude.json", "../dotfiles/missing.json"} {
		directory := filepath.Join(options.Home, ".claude")
		if err := errors.Join(os.RemoveAll(directory), os.Mkdir(directory, 0o700), os.Symlink(target, filepath.Join(directory, "settings.json"))); err != nil {
			t.Fatal(err)
		}
		assertRoundTrip(t, options)
	}
}

func TestInstallSelectsFoundClients(t *testing.T) {
	options := newOptions(t)
	if _, err := Install(options); err == nil || !strings.Contains(err.Error(), "found no coding agent") {
		t.Errorf("got error %v with no client, expected it to say so", err)
	}
	writeFile(t, filepath.Join(options.Home, "bin", "codex"), "", 0o700)
	t.Setenv("PATH", filepath.Join(options.Home, "bin"))
	if got := assertChange(t, Install, options, Added).Client; got != "codex" {
		t.Errorf("got client %s, expected codex", got)
	}
}

func TestInstallLeavesInvalidSettingsUnchanged(t *testing.T) {
	for _, content := range []string{`{"a": `, `[]`, `{"hooks": []}`, `{"hooks": null}`, `{"hooks": {"PreToolUse": {}}}`, "\xff\xfe{\x00}\x00", strings.Repeat("[", 1<<20)} {
		options := newOptions(t, "claude", "gemini")
		path := filepath.Join(options.Home, ".claude", "settings.json")
		writeFile(t, path, content, 0o600)
		statuses, err := Install(options)
		if err == nil || !strings.Contains(err.Error(), path) || readFile(t, path) != content {
			t.Errorf("%.30q: got error %v, expected it to name the file, and the file to be unchanged", content, err)
		}
		if len(statuses) != 1 || !statuses[0].IsGuarded {
			t.Errorf("%.30q: got statuses %v, expected the other client to be guarded", content, statuses)
		}
	}
}

func TestInstallReportsObstacles(t *testing.T) {
	for _, test := range []struct{ client, file, content, expected string }{
		{"claude", ".claude/settings.json", `{"disableAllHooks": true}`, "disableAllHooks"},
		{"claude", "project/.claude/settings.local.json", `{"disableAllHooks": true}`, "settings.local.json"},
		{"codex", ".codex/config.toml", "[features]\nhooks = false", "features.hooks"},
		{"codex", ".codex/config.toml", "[features]\nhooks\u00a0= false", "line 2 of"},
		{"codex", ".codex/config.toml", "", "until you trust them"},
		{"codex", ".codex/hooks.json", "{} // comment\n", "remove its comments"},
		{"gemini", ".gemini/settings.json", `{"hooksConfig": {"enabled": false}}`, "hooksConfig.enabled"},
		{"gemini", ".gemini/settings.json", `{"hooksConfig": {"disabled": ["sentinel"]}}`, "hooksConfig.disabled"},
		{"gemini", ".gemini/settings.json", `{"a": [1,]}`, "remove its trailing commas"},
	} {
		options := newOptions(t, test.client)
		writeFile(t, filepath.Join(options.Home, "project", "README"), "", 0o600)
		t.Chdir(filepath.Join(options.Home, "project"))
		writeFile(t, filepath.Join(options.Home, test.file), test.content, 0o600)
		status := assertChange(t, Install, options, Added)
		if status.IsGuarded || !strings.Contains(status.Obstacles[0], test.expected) {
			t.Errorf("%s with %s: got obstacles %q, expected %q", test.file, test.content, status.Obstacles, test.expected)
		}
	}
}

func TestInstallRepairsNarrowedHook(t *testing.T) {
	options := newOptions(t, "claude")
	path := assertChange(t, Install, options, Added).Path
	original := readFile(t, path)
	writeFile(t, path, strings.Replace(original, `"hooks": [`, `"matcher": "Read", "hooks": [`, 1), 0o600)
	if status := assertChange(t, Inspect, options, ""); status.IsGuarded {
		t.Error("a hook with a matcher is reported as guarded")
	}
	assertChange(t, Install, options, Updated)
	if got := readFile(t, path); got != original {
		t.Errorf("got settings\n%s\nexpected\n%s", got, original)
	}
	assertChange(t, Uninstall, options, Removed)
	if isPresent(path) {
		t.Errorf("%s remains after uninstalling", path)
	}
}

func TestRegisteredCommandBlocksOnEveryFailure(t *testing.T) {
	const directoryName = `it's "a" $HOME ${HOME} ` + "`id` \\ \n é"
	for name, test := range map[string]struct {
		script   string
		mode     fs.FileMode // zero for a missing binary
		exitCode int
		expected string
	}{
		"allows":         {`#!/bin/sh` + "\n" + `printf %s "$4"`, 0o700, 0, directoryName},
		"denies":         {"#!/bin/sh\necho denied >&2; exit 2", 0o700, 2, "denied\n"},
		"exits with 1":   {"#!/bin/sh\nexit 1", 0o700, 2, failureMarker},
		"is killed":      {"#!/bin/sh\nkill -KILL $$", 0o700, 2, failureMarker},
		"is empty":       {"", 0o700, 2, failureMarker},
		"not executable": {"#!/bin/sh\n", 0o600, 2, failureMarker},
		"is missing":     {"", 0, 2, failureMarker},
	} {
		binary := filepath.Join(t.TempDir(), directoryName, "sentinel")
		if test.mode != 0 {
			writeFile(t, binary, test.script, test.mode)
		}
		for _, c := range clients {
			command := c.buildCommand(binary, []string{"--home", directoryName})
			if got := parseBinary(command); got != binary {
				t.Errorf("parsed binary %q, expected %q", got, binary)
			}
			for _, shell := range []string{"sh", "bash"} {
				cmd := exec.Command(shell, "-c", command)
				output, _ := cmd.CombinedOutput()
				hasMarker := strings.Contains(string(output), failureMarker)
				if cmd.ProcessState.ExitCode() != test.exitCode || !strings.Contains(string(output), test.expected) || hasMarker != (test.expected == failureMarker) {
					t.Errorf("%s, %s, %s: got %v and %q, expected exit code %d and %q", name, c.name, shell, cmd.ProcessState, output, test.exitCode, test.expected)
				}
			}
		}
	}
}
