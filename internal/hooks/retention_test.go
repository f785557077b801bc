package hooks

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestDeleteExpiredStateKeepsQuarantineAndRecentFiles(t *testing.T) {
	h := &handler{Options: Options{Paths: Paths{DataDir: t.TempDir()}, Retention: time.Hour}}
	expectedPresence := map[string]bool{"old/tmp/a": false, "old/quarantine/a": true, "recent/tmp/a": true}
	for name := range expectedPresence {
		if err := appendLine(filepath.Join(h.Paths.getConversationsDirectory(), name), ""); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Chtimes(h.Paths.getStateDirectory("old"), time.Time{}, time.Now().Add(-2*time.Hour)); err != nil {
		t.Fatal(err)
	}
	h.deleteExpiredState(time.Now().Add(time.Hour))
	for name, expected := range expectedPresence {
		if _, err := os.Stat(filepath.Join(h.Paths.getConversationsDirectory(), name)); (err == nil) != expected {
			t.Errorf("%s: got %v, expected presence %v", name, err, expected)
		}
	}
}
