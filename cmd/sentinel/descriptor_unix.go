//go:build unix

package main

import (
	"os"
	"syscall"
)

// openInheritedFile returns the file of an inherited descriptor, which child processes then do not inherit.
func openInheritedFile(descriptor int) *os.File {
	syscall.CloseOnExec(descriptor)
	return os.NewFile(uintptr(descriptor), "inherited descriptor")
}
