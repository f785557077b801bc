package install

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"
)

const codexRequirementsPath = "/etc/codex/requirements.toml"

// codexConfig has the settings of Codex's TOML files that affect hooks.
type codexConfig struct {
	AllowManagedHooksOnly bool `toml:"allow_managed_hooks_only"`
	Features              struct {
		Hooks       *bool
		LegacyHooks *bool `toml:"codex_hooks"`
	}
	Hooks struct {
		State map[string]struct {
			Enabled     *bool
			TrustedHash string `toml:"trusted_hash"`
		}
	}
}

// readCodexConfig returns the settings at path, and the error if the file is invalid. A file that cannot be
// read sets nothing.
func readCodexConfig(path string) (config codexConfig, err error) {
	text, _ := readRegularFile(path)
	err = toml.Unmarshal(bytes.TrimPrefix(text, []byte(byteOrderMark)), &config)
	return config, err
}

func findCodexObstacles(file *settingsFile) (obstacles []string) {
	userPath := filepath.Join(filepath.Dir(file.path), "config.toml")
	var userConfig codexConfig
	for _, path := range slices.Compact([]string{userPath, getProjectPath(".codex", "config.toml"), "/etc/codex/config.toml", codexRequirementsPath}) {
		config, err := readCodexConfig(path)
		if decodeErr, isInvalid := errors.AsType[*toml.DecodeError](err); isInvalid {
			line, _ := decodeErr.Position()
			obstacles = append(obstacles, fmt.Sprintf("line %d of %s is not valid TOML, or its value has the wrong type; correct it", line, path))
		}
		if path == userPath {
			userConfig = config
		}
		if isFalse(config.Features.Hooks) {
			obstacles = append(obstacles, formatDisabled("features.hooks", path))
		}
		if isFalse(config.Features.LegacyHooks) {
			obstacles = append(obstacles, formatDisabled("features.codex_hooks", path))
		}
		if config.AllowManagedHooksOnly && path == codexRequirementsPath {
			obstacles = append(obstacles, formatDisabled("allow_managed_hooks_only", path))
		}
	}
	if !isTrustedByCodex(file, userConfig) {
		obstacles = append(obstacles, "the hooks are skipped until you trust them; start `codex`, enter /hooks, and trust and enable each of Sentinel's")
	}
	return obstacles
}

// isTrustedByCodex reports whether config enables each of Sentinel's hooks in file, and trusts its
// current definition.
func isTrustedByCodex(file *settingsFile, config codexConfig) bool {
	path := file.path
	if directory, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && os.Getenv("CODEX_HOME") != "" {
		path = filepath.Join(directory, filepath.Base(path)) // Codex resolves the variable, but not its default
	}
	return !slices.ContainsFunc(file.listAllRegistrations(), func(r registration) bool {
		state := config.Hooks.State[fmt.Sprintf("%s:%s:%d:%d", path, convertToSnakeCase(r.event), r.groupIndex, r.handlerIndex)]
		return isFalse(state.Enabled) || state.TrustedHash != computeCodexHash(r)
	})
}

// computeCodexHash returns the hash under which Codex trusts r: that of its event and definition, as
// compact JSON with sorted keys.
func computeCodexHash(r registration) string {
	definition := map[string]any{"async": false}
	decodeValue(container{r.value.Value}, &definition)
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(map[string]any{"event_name": convertToSnakeCase(r.event), "hooks": []any{definition}}) // decoded JSON always encodes
	return fmt.Sprintf("sha256:%x", sha256.Sum256(bytes.TrimSpace(text.Bytes())))
}

func convertToSnakeCase(name string) string {
	var converted strings.Builder
	for i, character := range name {
		if i > 0 && unicode.IsUpper(character) {
			converted.WriteByte('_')
		}
		converted.WriteRune(unicode.ToLower(character))
	}
	return converted.String()
}
