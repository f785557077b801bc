//go:build unix

package install

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// replaceFile atomically writes the file that path refers to. It keeps symbolic links, and the mode and
// owner of an existing file.
func replaceFile(path string, content []byte) error {
	target, err := resolveLinks(path)
	if err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithPermissions(0o600), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }() // best effort, and only after another error
	if info, err := os.Stat(target); err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		_ = pending.Chown(int(owner.Uid), int(owner.Gid)) // only root may change the owner
	}
	if _, err := pending.Write(content); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}
