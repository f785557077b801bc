package policy

import "testing"

func TestPresetToolNamesIncludeEveryEntry(t *testing.T) {
	for _, preset := range ListPresets() {
		for name := range loadPreset(preset) {
			if !getPresetToolNames()[preset][name] {
				t.Errorf("preset %s: the tool %s is not an unquoted key with an indentation of two spaces", preset, name)
			}
		}
	}
}
