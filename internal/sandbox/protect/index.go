//go:build unix

package protect

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
)

const (
	// timestampResolution is the coarsest resolution of change times among common filesystems. A
	// directory that changed more recently could change again without a new change time.
	timestampResolution = 2 * time.Second
	// minMissesToSave is the number of directory reads from which saving the index pays off.
	minMissesToSave = 200
	// checkBatchSize is the number of directories that one goroutine checks.
	checkBatchSize = 512
)

// listing holds the subdirectories of a directory, and those other entries whose names matter.
type listing struct {
	Path               string
	Inode              uint64
	ChangeTime         int64
	Directories, Files []string
	// Links are the symbolic links whose targets name a directory of unscannedNames.
	Links []string
}

func (l listing) contains(name string) bool {
	matches := func(entry string) bool { return strings.EqualFold(entry, name) }
	return slices.ContainsFunc(l.Files, matches) || slices.ContainsFunc(l.Directories, matches)
}

// Index caches directory listings, so that a scan costs one lstat for each unchanged directory.
// A process cannot set a change time, so it cannot hide a new entry.
type Index struct {
	file      string
	listings  []listing
	byPath    map[string]*listing
	missCount int
}

// OpenIndex loads the index in file. A missing or corrupt file gives an empty index.
func OpenIndex(file string) *Index {
	index := &Index{file: file}
	if ReadGob(file, &index.listings) != nil {
		index.listings = nil
	}
	return index
}

// Save stores the listings, if enough of them are new.
func (x *Index) Save() {
	if x.missCount >= minMissesToSave {
		_ = WriteGob(x.file, x.listings) // without the file, the next scan is only slower
		x.missCount = 0
	}
}

// removeChangedListings must precede each scan. It checks the directories concurrently.
func (x *Index) removeChangedListings() {
	var group sync.WaitGroup
	for batch := range slices.Chunk(x.listings, checkBatchSize) {
		group.Go(func() {
			for i, cached := range batch {
				var status unix.Stat_t
				if unix.Lstat(cached.Path, &status) != nil || status.Ino != cached.Inode || status.Ctim.Nano() != cached.ChangeTime {
					batch[i].Path = ""
				}
			}
		})
	}
	group.Wait()
	x.listings = slices.DeleteFunc(x.listings, func(cached listing) bool { return cached.Path == "" })
	x.byPath = make(map[string]*listing, len(x.listings))
	for i := range x.listings {
		x.byPath[x.listings[i].Path] = &x.listings[i]
	}
}

func (x *Index) listDirectory(directory string) (listing, error) {
	if cached := x.byPath[directory]; cached != nil {
		return *cached, nil
	}
	var status unix.Stat_t
	if err := unix.Lstat(directory, &status); err != nil {
		return listing{}, err
	}
	result := listing{Path: directory, Inode: status.Ino, ChangeTime: status.Ctim.Nano()}
	isStable := time.Since(time.Unix(0, result.ChangeTime)) > timestampResolution
	entries, err := readDirectory(directory)
	if err != nil {
		return listing{}, err
	}
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() {
			result.Directories = append(result.Directories, name)
		} else if isGitName(name) || destination.IsAgentConfiguration(name) || destination.IsToolConfiguration(name) {
			result.Files = append(result.Files, name)
		} else if entry.Type() == fs.ModeSymlink && namesUnscannedDirectory(directory+"/"+name) {
			result.Links = append(result.Links, name)
		}
	}
	if isStable {
		x.listings = append(x.listings, result)
		x.byPath[directory] = &result
		x.missCount++
	}
	return result, nil
}

// namesUnscannedDirectory spares a scan from resolving every link: on any way into a directory, the
// target of one link has the directory's name.
func namesUnscannedDirectory(link string) bool {
	target, _ := os.Readlink(link) // a link that has vanished leads nowhere
	return slices.ContainsFunc(strings.Split(strings.ToLower(target), "/"), func(name string) bool { return slices.Contains(unscannedNames, name) })
}

// readDirectory returns the unsorted entries of directory. It restores the owner's read and search
// permissions first, since a command could remove them to hide a file.
func readDirectory(directory string) ([]fs.DirEntry, error) {
	if errors.Is(unix.Access(directory, unix.R_OK|unix.X_OK), fs.ErrPermission) {
		addPermissions(directory, 0o500)
	}
	file, err := os.OpenFile(directory, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.ReadDir(-1)
}

func addPermissions(path string, permissions fs.FileMode) {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink == 0 && info.Mode()&permissions != permissions {
		_ = os.Chmod(path, info.Mode()|permissions) // fails for another user's file, which the caller then fails to use
	}
}

// ReadGob decodes file into value. Unlike JSON, gob preserves paths that are not valid UTF-8.
func ReadGob(file string, value any) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(data)).Decode(value)
}

// WriteGob atomically replaces file with the encoding of value. Writers must not be concurrent.
func WriteGob(file string, value any) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		return err
	}
	if err := os.WriteFile(file+".new", data.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}
