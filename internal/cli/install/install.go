// Package install registers Sentinel's hooks in the settings of coding agents, removes them, and reports
// whether they are in effect.
package install

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unicode/utf8"
)

var errUnsupportedPlatform = errors.New("coding agents can be guarded only on Linux and macOS; on Windows, run the agent and Sentinel in WSL 2")

// Options configures [Install], [Uninstall] and [Inspect].
type Options struct {
	Home string
	// Clients has names from [ListClients]. If it is empty, every client that is found is used.
	Clients []string
	// Binary and HookFlags form the command that [Install] registers. Paths must be absolute.
	Binary    string
	HookFlags []string
}

// Change is what happened to a client's settings.
type Change string

// The values of [Change].
const (
	Added     Change = "added"
	Updated   Change = "updated"
	Removed   Change = "removed"
	Unchanged Change = "unchanged"
)

// Status is the state of one client's hooks.
type Status struct {
	Client      string `json:"client"`
	Title       string `json:"-"`
	Path        string `json:"settings"`
	Change      Change `json:"change,omitempty"`
	IsInstalled bool   `json:"installed"`
	IsGuarded   bool   `json:"guarded"`
	// Obstacles are the reasons why installed hooks are not in effect, each with its fix.
	Obstacles []string `json:"obstacles"`
	Note      string   `json:"note,omitempty"`
}

// Install registers the hooks. It continues after a client fails, and returns the status of the others.
func Install(options Options) ([]Status, error) {
	if runtime.GOOS == "windows" {
		return nil, errUnsupportedPlatform
	}
	for _, word := range append([]string{options.Binary}, options.HookFlags...) {
		if !utf8.ValidString(word) {
			return nil, fmt.Errorf("the path %q is not valid UTF-8, so a client's settings cannot contain it", word)
		}
	}
	selected := selectClients(options.Clients, func(c client) bool { return c.hasDirectory(options.Home) || c.isOnPath() })
	if len(selected) == 0 {
		return nil, fmt.Errorf("found no coding agent on PATH or in %s; name one of: %s", options.Home, strings.Join(ListClients(), ", "))
	}
	return applyToClients(selected, options, func(c client, file *settingsFile) (Change, error) { return c.installHooks(file, options) })
}

// Uninstall removes what [Install] added. It continues after a client fails, and returns the status of
// the others.
func Uninstall(options Options) ([]Status, error) {
	return applyToClients(options.selectConfiguredClients(), options, func(_ client, file *settingsFile) (Change, error) { return uninstallHooks(file) })
}

// Inspect returns the status of each client that has a configuration directory. It changes nothing.
func Inspect(options Options) ([]Status, error) {
	return applyToClients(options.selectConfiguredClients(), options, func(client, *settingsFile) (Change, error) { return "", nil })
}

func (o Options) selectConfiguredClients() []client {
	return selectClients(o.Clients, func(c client) bool { return c.hasDirectory(o.Home) })
}

func applyToClients(selected []client, options Options, apply func(client, *settingsFile) (Change, error)) (statuses []Status, problems error) {
	for _, c := range selected {
		var change Change
		file, err := c.readSettings(options.Home)
		if err == nil {
			change, err = apply(c, file)
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", c.title, err))
			continue
		}
		status := Status{Client: c.name, Title: c.title, Path: file.path, Change: change, IsInstalled: len(file.listAllRegistrations()) > 0}
		if status.IsInstalled {
			status.Obstacles, status.Note = c.findAllObstacles(file), c.note
			status.IsGuarded = len(status.Obstacles) == 0
		}
		statuses = append(statuses, status)
	}
	return statuses, problems
}

func (c client) installHooks(file *settingsFile, options Options) (Change, error) {
	change, original := Added, newReceipt(file)
	if len(file.listAllRegistrations()) > 0 {
		stored, err := readReceipt(file)
		if err != nil {
			return "", err
		}
		change, original = Updated, stored
	}
	expected := c.handler
	expected.Type, expected.Command = "command", c.buildCommand(options.Binary, options.HookFlags)
	for _, event := range c.events {
		if err := file.addHook(event, expected, original); err != nil {
			return "", err
		}
	}
	text := file.formatText()
	if bytes.Equal(text, file.original) {
		return Unchanged, nil
	}
	if err := os.MkdirAll(filepath.Dir(file.path), 0o700); err != nil {
		return "", err
	}
	if err := replaceFile(file.path, text); err != nil {
		return "", fmt.Errorf("cannot write %s: %w", file.path, err)
	}
	return change, original.writeFile(file)
}

func uninstallHooks(file *settingsFile) (Change, error) {
	original, err := readReceipt(file)
	if err != nil {
		return "", err
	}
	if len(file.listAllRegistrations()) == 0 {
		return Unchanged, original.removeFiles(file)
	}
	switch isEmpty := file.removeHooks(original); {
	case isEmpty && original.IsFileCreated:
		err = removeTarget(file.path)
	case isEmpty && original.BlankText != nil:
		err = replaceFile(file.path, []byte(*original.BlankText))
	default:
		err = replaceFile(file.path, file.formatText())
	}
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", file.path, err)
	}
	return Removed, original.removeFiles(file)
}

// removeTarget removes the file that path refers to, and keeps any symbolic link to it.
func removeTarget(path string) error {
	target, err := resolveLinks(path)
	if err != nil {
		return err
	}
	return os.Remove(target)
}
