//go:build linux || darwin

package sandbox

import (
	"fmt"
	"path/filepath"
	"strings"
)

// seatbeltBase denies everything that a later rule does not allow. It allows no Mach service that
// resolves names, starts applications or holds credentials.
const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata pseudo-tty ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (subpath "/private/var/db/timezone"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (subpath "/dev/fd"))
`

// seatbeltProfile describes a macOS sandbox. In a profile, the last rule that matches decides.
type seatbeltProfile struct {
	readable, writable, hidden, readOnly []string
	// private directories are writable even inside a hidden one.
	private []string
	// ports are the loopback ports that accept connections from the command.
	ports []int
}

// buildArguments returns the options of sandbox-exec. Each path is a parameter, so none needs escaping.
func (p seatbeltProfile) buildArguments() (args []string) {
	var profile strings.Builder
	profile.WriteString(seatbeltBase)
	addRules := func(action, filter string, paths ...string) {
		for _, path := range paths {
			name := fmt.Sprintf("PATH_%d", len(args)/2)
			args = append(args, "-D", name+"="+path)
			fmt.Fprintf(&profile, "(%s (%s (param %q)))\n", action, filter, name)
		}
	}
	addRules("allow file-read*", "subpath", p.readable...)
	addRules("allow file-read* file-write*", "subpath", p.writable...)
	addRules("deny file-read* file-write*", "subpath", p.hidden...)
	addRules("allow file-read* file-write*", "subpath", p.private...)
	addRules("deny file-write* file-link", "subpath", p.readOnly...)
	isPinned := map[string]bool{}
	for _, path := range p.readOnly {
		for parent := filepath.Dir(path); isUnderAny(parent, p.writable) && !isPinned[parent]; parent = filepath.Dir(parent) {
			isPinned[parent] = true
			addRules("deny file-write-unlink", "literal", parent)
		}
	}
	for _, port := range p.ports {
		fmt.Fprintf(&profile, "(allow network-outbound (remote tcp \"localhost:%d\"))\n", port)
	}
	return append(args, "-p", profile.String())
}
