package login

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// openBrowser starts the first command in $BROWSER that can be started, or else the system's default
// browser, and does not wait for it.
func openBrowser(address string) (err error) {
	for _, command := range append(filepath.SplitList(os.Getenv("BROWSER")), selectDefaultOpener()) {
		argv := buildBrowserCommand(command, address)
		cmd := exec.Command(argv[0], argv[1:]...)
		if err = cmd.Start(); err == nil {
			return cmd.Process.Release()
		}
	}
	return err
}

func selectDefaultOpener() string {
	switch runtime.GOOS {
	case "darwin":
		return "open"
	case "windows":
		return "rundll32 url.dll,FileProtocolHandler"
	}
	return "xdg-open"
}

// buildBrowserCommand splits command at white space, unless it is the path of a program. address replaces
// %s in an argument, or else is the last argument.
func buildBrowserCommand(command, address string) []string {
	argv := strings.Fields(command)
	if _, err := exec.LookPath(command); err == nil || len(argv) == 0 {
		return []string{command, address}
	}
	index := slices.IndexFunc(argv, func(argument string) bool { return strings.Contains(argument, "%s") })
	if index < 0 {
		return append(argv, address)
	}
	argv[index] = strings.Replace(argv[index], "%s", address, 1)
	return argv
}
