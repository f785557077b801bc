package install

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tailscale/hujson"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

const byteOrderMark = "\ufeff"

// settingsFile is a client's JSON file, parsed so that edits keep all other text.
type settingsFile struct {
	path     string
	exists   bool
	original []byte
	hasBOM   bool
	isBlank  bool // the file is missing, or has only whitespace
	root     hujson.Value
	style    layout
}

// readSettings parses the file at path. A missing or blank file yields an empty object.
func readSettings(path string) (*settingsFile, error) {
	original, err := readRegularFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	text, hasBOM := bytes.CutPrefix(original, []byte(byteOrderMark))
	file := &settingsFile{path: path, exists: err == nil, original: original, hasBOM: hasBOM, isBlank: len(bytes.Trim(text, jsonSpace)) == 0}
	if file.isBlank {
		text = []byte("{}\n")
	}
	// strictdecode limits the nesting depth, and has the clearer messages.
	if _, err := strictdecode.ParseCommentedJSON(path, bytes.Clone(text)); err != nil {
		return nil, err
	}
	if file.root, err = hujson.Parse(text); err != nil {
		return nil, fmt.Errorf("%s is not valid JSON: %w", path, err)
	}
	if !file.getRoot().hasKind('{') {
		return nil, fmt.Errorf("%s: expected a JSON object", path)
	}
	file.style = detectLayout(&file.root)
	return file, nil
}

func readRegularFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > strictdecode.MaxBytes {
		return nil, fmt.Errorf("%s: expected a regular file of at most %d MiB", path, strictdecode.MaxBytes>>20)
	}
	return os.ReadFile(path)
}

func (c client) readSettings(home string) (*settingsFile, error) {
	path, err := filepath.Abs(filepath.Join(c.getDirectory(home), c.fileName))
	if err != nil {
		return nil, err
	}
	return readSettings(path)
}

func (f *settingsFile) getRoot() container { return container{f.root.Value} }

func (f *settingsFile) formatText() []byte {
	if f.hasBOM {
		return append([]byte(byteOrderMark), f.root.Pack()...)
	}
	return f.root.Pack()
}

// decodeValue stores value in target. It leaves the parts of target that have another type unchanged.
func decodeValue(value container, target any) {
	if value.value != nil {
		standard := hujson.Value{Value: value.value}.Clone()
		standard.Standardize()
		_ = json.Unmarshal(standard.Pack(), target)
	}
}

// findUnsupportedSyntax returns the name of a JSON extension that f uses and c rejects, or "".
func (f *settingsFile) findUnsupportedSyntax(c client) string {
	var unsupported string
	if f.hasBOM && !c.allowsBOM {
		unsupported = "byte order mark"
	}
	if !c.allowsComments && !f.root.IsStandard() {
		unsupported = "comments and trailing commas"
	}
	for value := range f.root.All() {
		if (container{value.Value}).hasTrailingComma() {
			unsupported = cmp.Or(unsupported, "trailing commas")
		}
	}
	return unsupported
}

// resolveLinks returns the file that path refers to, which need not exist.
func resolveLinks(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	directory, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	if !isPresent(path) {
		return filepath.Join(directory, filepath.Base(path)), nil
	}
	target, err := os.Readlink(path)
	if err != nil {
		return "", err
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(directory, target)
	}
	return resolveLinks(target)
}
