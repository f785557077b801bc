package policy

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

//go:embed presets/*.yaml
var presetFiles embed.FS

// FilesystemPreset is the name of the preset whose server resolves relative paths against its directory
// arguments.
const FilesystemPreset = "filesystem"

// CodingPreset is the name of the preset for coding agents' built-in tools. It never applies to a
// discovered tool server, whose tools of the same names are not confined.
const CodingPreset = "coding"

// ListPresets returns the preset names that the `use` key accepts.
func ListPresets() []string {
	files, _ := fs.ReadDir(presetFiles, "presets")
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimSuffix(file.Name(), ".yaml")
	}
	return names
}

func checkPresetName(name string) error {
	if names := ListPresets(); !slices.Contains(names, name) {
		return fmt.Errorf("unknown preset %q; %s", name, strictdecode.SuggestName(name, names))
	}
	return nil
}

// presetLoaders maps each preset's name to a function that compiles the preset on its first call.
var presetLoaders = sync.OnceValue(func() map[string]func() map[string]*Entry {
	loaders := map[string]func() map[string]*Entry{}
	for _, name := range ListPresets() {
		loaders[name] = sync.OnceValue(func() map[string]*Entry { return compilePreset(name) })
	}
	return loaders
})

// loadPreset returns the entries of the preset name, which must exist, keyed by unprefixed tool name.
func loadPreset(name string) map[string]*Entry { return presetLoaders()[name]() }

// getPresetToolNames returns the set of each preset's tool names. It reads them from the indentation of the
// files, so that detection does not compile every preset at startup.
var getPresetToolNames = sync.OnceValue(func() map[string]map[string]bool {
	names := map[string]map[string]bool{}
	for _, preset := range ListPresets() {
		names[preset] = map[string]bool{}
		for line := range strings.Lines(string(readPreset(preset))) {
			key, _, _ := strings.Cut(line, ":")
			if name, isIndented := strings.CutPrefix(key, "  "); isIndented {
				names[preset][name] = true // a deeper key keeps a leading space
			}
		}
	}
	return names
})

func readPreset(name string) []byte {
	text, _ := presetFiles.ReadFile("presets/" + name + ".yaml") // name exists
	return text
}

// PreloadPreset starts to compile the preset name, which must exist, in the background.
func PreloadPreset(name string) { go loadPreset(name) }

func compilePreset(name string) map[string]*Entry {
	p, err := compilePolicy(name, readPreset(name), "")
	if err != nil {
		panic(err)
	}
	for _, entry := range p.tools.entries {
		entry.Preset = name
	}
	return p.tools.exact
}
