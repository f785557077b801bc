package hooks

import (
	"os"
	"path/filepath"
	"time"
)

// cleanupTimeout bounds the deletions of one event. The next conversation continues them.
const cleanupTimeout = 100 * time.Millisecond

// deleteExpiredState deletes the files of the conversations that have run no command during the
// retention period, except quarantined files, until deadline. A failure only postpones a deletion.
func (h *handler) deleteExpiredState(deadline time.Time) {
	if h.Retention == 0 {
		return
	}
	for _, path := range h.listExpiredPaths(h.Paths.getForksDirectory()) {
		_ = os.Remove(path)
	}
	for _, directory := range h.listExpiredPaths(h.Paths.getConversationsDirectory()) {
		if time.Now().After(deadline) {
			return
		}
		entries, _ := os.ReadDir(directory)
		for _, entry := range entries {
			if entry.Name() != "quarantine" {
				_ = os.RemoveAll(filepath.Join(directory, entry.Name()))
			}
		}
		_ = os.Remove(filepath.Join(directory, "quarantine")) // only if it is empty
		_ = os.Remove(directory)
	}
}

func (h *handler) listExpiredPaths(directory string) (paths []string) {
	entries, _ := os.ReadDir(directory) // the directory may not exist yet
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > h.Retention && entry.Name() != h.conversation.Run.ID {
			paths = append(paths, filepath.Join(directory, entry.Name()))
		}
	}
	return paths
}
