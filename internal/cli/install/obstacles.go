package install

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// findAllObstacles returns the reasons why c would not run the hooks in file, each with its fix.
func (c client) findAllObstacles(file *settingsFile) (obstacles []string) {
	if syntax := file.findUnsupportedSyntax(c); syntax != "" {
		obstacles = append(obstacles, fmt.Sprintf("%s cannot parse %s; remove its %s", c.title, file.path, syntax))
	}
	for _, event := range c.events {
		registrations := file.listRegistrations(event)
		index := slices.IndexFunc(registrations, registration.coversAllCalls)
		if index < 0 {
			return append(obstacles, fmt.Sprintf("the %s hook is missing or has a condition; run `sentinel install %s`", event, c.name))
		}
		binary := parseBinary(registrations[index].handler.Command)
		if info, err := os.Stat(binary); err != nil || info.Size() == 0 || info.Mode()&0o111 == 0 {
			return append(obstacles, fmt.Sprintf("the hook's binary %q is missing, so every call is blocked; run `sentinel install %s`", binary, c.name))
		}
	}
	return append(obstacles, c.findObstacles(file)...)
}

// decodeSettings stores the settings at path in target. A file that cannot be read sets nothing.
func decodeSettings(path string, target any) {
	if file, err := readSettings(path); err == nil {
		decodeValue(file.getRoot(), target)
	}
}

// getSystemDirectory returns the directory of the settings that an administrator manages.
func getSystemDirectory(linuxName, macOSName string) string {
	if runtime.GOOS == "darwin" {
		return filepath.Join("/Library/Application Support", macOSName)
	}
	return filepath.Join("/etc", linuxName)
}

// getProjectPath returns the absolute path of elements in the working directory.
func getProjectPath(elements ...string) string {
	path, _ := filepath.Abs(filepath.Join(elements...)) // without a working directory, there are no project settings
	return path
}

func formatDisabled(setting, path string) string {
	return fmt.Sprintf("%s in %s disables the hooks; remove it", setting, path)
}

func findClaudeObstacles(file *settingsFile) (obstacles []string) {
	managedPath := filepath.Join(getSystemDirectory("claude-code", "ClaudeCode"), "managed-settings.json")
	projectDirectory := getProjectPath(".claude")
	paths := []string{file.path, filepath.Join(projectDirectory, "settings.json"), filepath.Join(projectDirectory, "settings.local.json"), managedPath}
	for _, path := range slices.Compact(paths) {
		var settings struct{ DisableAllHooks, AllowManagedHooksOnly bool }
		decodeSettings(path, &settings)
		if settings.DisableAllHooks {
			obstacles = append(obstacles, formatDisabled("disableAllHooks", path))
		}
		if settings.AllowManagedHooksOnly && path == managedPath {
			obstacles = append(obstacles, formatDisabled("allowManagedHooksOnly", path))
		}
	}
	return obstacles
}

func findGeminiObstacles(file *settingsFile) (obstacles []string) {
	systemPath := cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), filepath.Join(getSystemDirectory("gemini-cli", "GeminiCli"), "settings.json"))
	for _, path := range slices.Compact([]string{file.path, getProjectPath(".gemini", "settings.json"), systemPath}) {
		var settings struct {
			HooksConfig struct {
				Enabled  *bool
				Disabled []string
			}
		}
		decodeSettings(path, &settings)
		if isFalse(settings.HooksConfig.Enabled) {
			obstacles = append(obstacles, formatDisabled("hooksConfig.enabled", path))
		}
		if slices.Contains(settings.HooksConfig.Disabled, geminiHookName) {
			obstacles = append(obstacles, formatDisabled(fmt.Sprintf("%q under hooksConfig.disabled", geminiHookName), path))
		}
	}
	return obstacles
}

func isFalse(setting *bool) bool { return setting != nil && !*setting }
