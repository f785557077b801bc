package sandbox

import (
	"fmt"
	"strings"
)

// maxListedFiles limits the quarantined files that a notice names.
const maxListedFiles = 10

// FormatNotice returns lines that tell the agent what the sandbox blocked and how to ask for it,
// or an empty string.
func (r Result) FormatNotice() string {
	var notice strings.Builder
	addLine := func(format string, args ...any) { fmt.Fprintf(&notice, "sentinel: "+format+"\n", args...) }
	if len(r.BlockedHosts) > 0 {
		addLine("the sandbox blocked network access to %s. To ask for it, run: sentinel sandbox --allow-host %s -- COMMAND",
			strings.Join(r.BlockedHosts, ", "), strings.Join(r.BlockedHosts, " --allow-host "))
	} else if r.HasNetworkError {
		addLine("the sandbox has no network, and its loopback is private to each command. To ask for a host, run: " +
			"sentinel sandbox --allow-host HOST[:PORT] -- COMMAND. To ask for credentials or SSH, run: sentinel unconfined -- COMMAND")
	}
	if r.HasCheckoutError {
		addLine("Git could not update a protected file, which keeps its previous content. Do not commit that difference. Check git status; to ask " +
			"to update the file, run: sentinel unconfined -- git checkout HEAD -- FILE. Run a merge, rebase or stash that changes it with: " +
			"sentinel unconfined -- COMMAND")
	} else if r.HasWriteError {
		addLine("the sandbox blocks writes outside the workspace and to protected files, such as Git's configuration. " +
			"To ask for them, run: sentinel unconfined -- COMMAND")
	}
	if r.ReplacedPath != "" {
		addLine("the sandbox ended the command, because the protected file %q was replaced from outside. Run the command again.", r.ReplacedPath)
	}
	if r.RecreatedPath != "" {
		addLine("the sandbox ended the command, because the protected file %q was written again after its quarantine.", r.RecreatedPath)
	}
	for _, file := range r.Quarantined[:min(len(r.Quarantined), maxListedFiles)] {
		addLine("the sandbox quarantined the protected file %q as %q.", file.Path, file.Destination)
	}
	if len(r.Quarantined) > 0 {
		addLine("quarantined files: %d. To ask to create a protected file, use the file editing tool, or run: sentinel unconfined -- COMMAND",
			len(r.Quarantined))
	}
	return notice.String()
}
