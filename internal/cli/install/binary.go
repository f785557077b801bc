package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// FindBinary returns the path under which to register the running binary. It prefers the name by which
// the binary was started, since a package manager's link outlives the versioned file that it points to.
func FindBinary(home string) (string, error) {
	binary, err := os.Executable()
	if err != nil {
		return "", err
	}
	if strings.Contains(binary, string(filepath.Separator)+"go-build") {
		return "", fmt.Errorf("%s is a temporary file of `go run`; install the binary with `go install`, and run that", binary)
	}
	link, err := exec.LookPath(os.Args[0])
	if err == nil && filepath.Base(os.Args[0]) == os.Args[0] && isSameFile(link, binary) && findRepository(link, home) == "" {
		return link, nil
	}
	return binary, nil
}

func isSameFile(firstPath, secondPath string) bool {
	first, firstErr := os.Stat(firstPath)
	second, secondErr := os.Stat(secondPath)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// findRepository returns the Git working tree that contains path and could be a workspace, or "".
func findRepository(path, home string) string {
	for directory := filepath.Dir(path); directory != home && directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		if isPresent(filepath.Join(directory, ".git")) {
			return directory
		}
	}
	return ""
}
