// Package filestate detects changes to files by their metadata. It follows symbolic links.
package filestate

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// File is the state of one path.
type File struct {
	Path string
	info os.FileInfo // nil if the path cannot be resolved
}

// Read returns the state of each of paths.
func Read(paths ...string) []File {
	files := make([]File, len(paths))
	for i, path := range paths {
		info, _ := os.Stat(path)
		files[i] = File{path, info}
	}
	return files
}

// IsSpecial reports whether f exists and is not a regular file. Reading a pipe or a device may block, or
// consume another reader's input.
func (f File) IsSpecial() bool { return f.info != nil && !f.info.Mode().IsRegular() }

// ListLinkDirectories returns the directory of each symbolic link that resolving f.Path follows. A process
// that can write one of them can redirect f.Path.
func (f File) ListLinkDirectories() (directories []string) {
	const maxLinks = 255 // ends a cycle
	for pending := []string{f.Path}; len(pending) > 0 && len(directories) < maxLinks; pending = pending[1:] {
		for path := pending[0]; path != filepath.Dir(path); path = filepath.Dir(path) {
			target, linkErr := os.Readlink(path)
			directory, directoryErr := filepath.EvalSymlinks(filepath.Dir(path))
			if linkErr != nil || directoryErr != nil {
				continue
			}
			if !filepath.IsAbs(target) {
				target = filepath.Join(directory, target)
			}
			directories, pending = append(directories, directory), append(pending, target)
		}
	}
	return directories
}

func (f File) isEqual(other File) bool {
	if f.info == nil || other.info == nil {
		return f == other
	}
	hasSameContent := f.IsSpecial() || f.info.Size() == other.info.Size() && f.info.ModTime().Equal(other.info.ModTime())
	return f.Path == other.Path && os.SameFile(f.info, other.info) && f.info.Mode() == other.info.Mode() && hasSameContent
}

// Set contains named groups of files, such as a file or the files of a directory.
type Set map[string][]File

// ListChanged returns the names of the groups of s that previous lacks or has in another state.
func (s Set) ListChanged(previous Set) (names []string) {
	for name, files := range s {
		if before, exists := previous[name]; !exists || !slices.EqualFunc(files, before, File.isEqual) {
			names = append(names, name)
		}
	}
	return names
}

// OmitModifiedBetween returns s without the groups in which a regular file was modified after start and
// before end.
func (s Set) OmitModifiedBetween(start, end time.Time) Set {
	kept := maps.Clone(s)
	maps.DeleteFunc(kept, func(_ string, files []File) bool {
		return slices.ContainsFunc(files, func(f File) bool {
			return f.info != nil && !f.IsSpecial() && f.info.ModTime().After(start) && f.info.ModTime().Before(end)
		})
	})
	return kept
}
