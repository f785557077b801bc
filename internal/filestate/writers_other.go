//go:build !linux

package filestate

// IsOpenForWriting returns false, because only Linux reports the writers of a file.
func IsOpenForWriting(string) bool { return false }
