//go:build unix

package install

import (
	"path/filepath"
	"strings"
	"testing"
)

// FuzzUninstallRestoresSettings checks that a settings file is either rejected unchanged, or restored byte for byte.
func FuzzUninstallRestoresSettings(f *testing.F) {
	for _, seed := range []string{commentedSettings, byteOrderMark + "{\r\n}", `{"hooks":{"BeforeTool":[{},],},}`, `{"hooks":{"AfterTool":[/**/]},"a":1}`, `{"hooks":1}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if strings.Contains(content, failureMarker) {
			return
		}
		options := newOptions(t, "gemini")
		path := filepath.Join(options.Home, ".gemini", "settings.json")
		writeFile(t, path, content, 0o600)
		if _, err := Install(options); err == nil {
			assertChange(t, Install, options, Unchanged)
			assertChange(t, Uninstall, options, Removed)
		}
		if restored := readFile(t, path); restored != content {
			t.Errorf("got %q, expected %q", restored, content)
		}
	})
}
