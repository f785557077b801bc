package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sentinel/sentinel/internal/rawjson"
)

// hookConversation sends Claude Code's events to the command that `sentinel install` registers.
type hookConversation struct {
	home, workspace string
	command         string
	callCount       int
}

// largeWorkspaceFiles is the size of the large workspace, which has ten files in each directory.
const largeWorkspaceFiles = 100_000

func runHooksSuite(b *bench) error {
	built, err := sentinelBinary()
	if err != nil {
		return err
	}
	stored, err := newHistory(b.ctx, historySizes[1], nil)
	defer os.RemoveAll(stored.dir)
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "sentinel-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	binary, baseline := filepath.Join(home, "sentinel"), filepath.Join(home, "baseline")
	if err := errors.Join(copyProgram(built, binary), copyProgram(cmp.Or(b.baselinePath, built), baseline)); err != nil {
		return err
	}
	command, err := installHooks(home, binary, stored.dir)
	if err != nil {
		return err
	}
	printTable("Milliseconds per operation, as whole processes on a store of a million events", "Operation", "Sentinel", "Baseline's `version`", "Speed")
	for i, row := range []struct {
		name      string
		call      func(*hookConversation) error
		fileCount int
		target    float64
	}{
		{"One hook event, before a read", (*hookConversation).sendReadEvent, 0, 1},
		{"A sandboxed `true`, with both hook events", (*hookConversation).runShellCall, 0, 0.33},
		{"The same, in a workspace of 100,000 files", (*hookConversation).runShellCall, largeWorkspaceFiles, 0},
	} {
		if !b.isRowSelected(row.name) {
			continue
		}
		c := &hookConversation{home: home, workspace: filepath.Join(home, fmt.Sprint("project", i)), command: command}
		if err := createWorkspace(c.workspace, row.fileCount); err != nil {
			return err
		}
		rates, err := b.compareRates(1, candidate{row.name, func(int) error { return row.call(c) }}, candidate{"version", func(int) error {
			_, err := c.runProcess("", baseline, "version")
			return err
		}})
		if err != nil {
			return err
		}
		printRow(row.name, fmt.Sprintf("%.1f", 1000/rates[0]), fmt.Sprintf("%.1f", 1000/rates[1]), formatRatio(rates[0], rates[1], row.target))
	}
	return nil
}

// copyProgram installs the program at source. Both contenders must be written in the same way, since a file
// that is still in the page cache as the linker wrote it starts about a tenth slower than a copy.
func copyProgram(source, target string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return os.WriteFile(target, content, 0o700)
}

func createWorkspace(workspace string, fileCount int) error {
	if err := os.Mkdir(workspace, 0o700); err != nil {
		return err
	}
	for i := range fileCount {
		path := filepath.Join(workspace, fmt.Sprintf("package%d/src/directory%d/file%d.js", i/1000, i/10%100, i%10))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// installHooks returns the command of the hook for the store in dataDir.
func installHooks(home, binary, dataDir string) (string, error) {
	if err := os.WriteFile(filepath.Join(dataDir, "secret.key"), []byte(secretKey), 0o600); err != nil {
		return "", err
	}
	installer := hookConversation{home: home, workspace: home}
	if _, err := installer.runProcess("", binary, "install", "claude", "--data-dir", dataDir); err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(home, ".claude", "settings.json"))
	if err != nil {
		return "", err
	}
	var settings struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	if err := json.Unmarshal(text, &settings); err != nil {
		return "", err
	}
	return settings.Hooks["PreToolUse"][0].Hooks[0].Command, nil
}

func (c *hookConversation) runProcess(input, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	command := exec.Command(program, args...)
	command.Dir, command.Env = c.workspace, []string{"HOME=" + c.home, "PATH=/usr/bin:/bin"}
	command.Stdin, command.Stderr = strings.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", program, err, &stderr)
	}
	return output, nil
}

// sendEvent runs the hook for the current call, which must be allowed. It returns the rewritten command.
func (c *hookConversation) sendEvent(name, tool string, input map[string]string) (string, error) {
	event := rawjson.From(map[string]any{
		"session_id": filepath.Base(c.workspace), "cwd": c.workspace, "hook_event_name": name,
		"tool_name": tool, "tool_input": input, "tool_use_id": fmt.Sprint("toolu_", c.callCount),
	})
	output, err := c.runProcess(event.String(), "/bin/sh", "-c", c.command)
	if err != nil || len(output) == 0 {
		return "", err
	}
	var response struct {
		HookSpecificOutput struct {
			PermissionDecision string
			UpdatedInput       struct{ Command string }
		}
	}
	if json.Unmarshal(output, &response) != nil || response.HookSpecificOutput.PermissionDecision != "allow" {
		return "", fmt.Errorf("the hook did not allow the call: %s", output)
	}
	return response.HookSpecificOutput.UpdatedInput.Command, nil
}

func (c *hookConversation) sendReadEvent() error {
	c.callCount++
	_, err := c.sendEvent("PreToolUse", "Read", map[string]string{"file_path": filepath.Join(c.workspace, "README.md")})
	return err
}

func (c *hookConversation) runShellCall() error {
	c.callCount++
	rewritten, err := c.sendEvent("PreToolUse", "Bash", map[string]string{"command": "true"})
	if err != nil {
		return err
	}
	if rewritten == "" {
		return errors.New("the hook did not confine the command")
	}
	if _, err := c.runProcess("", "/bin/bash", "-c", rewritten); err != nil {
		return err
	}
	_, err = c.sendEvent("PostToolUse", "Bash", map[string]string{"command": rewritten})
	return err
}
