package export

import "os"

// isPipeClosed returns false, since only a write detects a closed pipe on Windows.
func isPipeClosed(*os.File) bool { return false }
