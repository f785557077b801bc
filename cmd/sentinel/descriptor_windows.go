package main

import "os"

func openInheritedFile(descriptor int) *os.File {
	return os.NewFile(uintptr(descriptor), "inherited descriptor")
}
