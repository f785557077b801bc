//go:build linux || darwin

package sandbox

import (
	"slices"
	"strings"
	"testing"
)

func TestSeatbeltProfileKeepsPathsInParameters(t *testing.T) {
	const workspace = `/work/")(allow default)`
	args := seatbeltProfile{writable: []string{workspace}, readOnly: []string{workspace + "/.git/config"}}.buildArguments()
	profile := args[len(args)-1]
	if strings.Contains(profile, "allow default") || strings.Contains(profile, "network") || !slices.Contains(args, "PATH_2="+workspace+"/.git") ||
		!strings.Contains(profile, `(deny file-write-unlink (literal (param "PATH_2")))`) {
		t.Errorf("arguments = %q, expected no network, and .git pinned through a parameter", args)
	}
}
