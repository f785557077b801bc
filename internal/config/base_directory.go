package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// valuelessOptions are the filesystem server's options that take no value.
var valuelessOptions = []string{"--", "--read-only", "--confine-roots", "--allow-unconfirmed-delete", "--compact-tree"}

// HasAmbiguousBase reports whether the first directory in server's arguments may differ from the
// directory against which the filesystem server resolves relative paths. This applies if the directory
// is an option's value, such as that of --read-only-dir, whose position differs between the server's
// versions, or if it is the package that a launcher runs.
func HasAmbiguousBase(server toolserver.Config) bool {
	isPackageNext := slices.Contains(launchers, strings.TrimSuffix(filepath.Base(server.Command), filepath.Ext(server.Command)))
	for i, argument := range server.Args {
		if toolserver.HasAccountVariable(argument) { // it may be a directory, which differs by caller
			return true
		}
		isOption := strings.HasPrefix(string(argument), "-")
		if isDirectoryArgument(server.Dir, argument) {
			option := findOptionName(server.Args, i)
			return isPackageNext || strings.HasPrefix(option, "-") && !slices.Contains(valuelessOptions, option)
		}
		isPackageNext = isPackageNext && isOption
	}
	return false
}

func isDirectoryArgument(workingDir string, argument strictdecode.Scalar) bool {
	return len(DirectoryArgs(toolserver.Config{Dir: workingDir, Args: []strictdecode.Scalar{argument}})) > 0
}
