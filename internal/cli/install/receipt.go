package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// receipt is what uninstalling needs to know about a settings file and cannot infer from it. It is
// stored in the client's directory, unless it is empty.
type receipt struct {
	IsFileCreated         bool `json:"file_created,omitempty"`
	CreatedDirectoryCount int  `json:"created_directories,omitempty"`
	// BlankText is the original content of a file that had only whitespace.
	BlankText *string `json:"blank_text,omitempty"`
	// EmptyContainers maps each object or array that was empty, by JSON pointer, to its closing whitespace.
	EmptyContainers map[string]string `json:"empty_containers,omitempty"`
}

func getReceiptPath(file *settingsFile) string {
	return filepath.Join(filepath.Dir(file.path), "sentinel-install.json")
}

// newReceipt describes file, which has no hooks of Sentinel's yet.
func newReceipt(file *settingsFile) *receipt {
	r := &receipt{IsFileCreated: !file.exists, EmptyContainers: map[string]string{}}
	if file.exists && file.isBlank {
		r.BlankText = new(string(file.original))
	}
	for directory := filepath.Dir(file.path); !isPresent(directory) && directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		r.CreatedDirectoryCount++
	}
	return r
}

func readReceipt(file *settingsFile) (*receipt, error) {
	r := &receipt{EmptyContainers: map[string]string{}}
	text, err := readRegularFile(getReceiptPath(file))
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, r); err != nil {
		return nil, fmt.Errorf("%s is damaged; delete it and try again: %w", getReceiptPath(file), err)
	}
	return r, nil
}

func (r *receipt) writeFile(file *settingsFile) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if string(text) == "{}" {
		return removeIfPresent(getReceiptPath(file))
	}
	return replaceFile(getReceiptPath(file), text)
}

// removeFiles removes the receipt, and the directories that were created for file if they are empty.
func (r *receipt) removeFiles(file *settingsFile) error {
	if err := removeIfPresent(getReceiptPath(file)); err != nil {
		return err
	}
	directory := filepath.Dir(file.path)
	for i := 0; i < r.CreatedDirectoryCount && os.Remove(directory) == nil; i++ {
		directory = filepath.Dir(directory)
	}
	return nil
}

func removeIfPresent(path string) error {
	if !isPresent(path) {
		return nil
	}
	return os.Remove(path)
}
