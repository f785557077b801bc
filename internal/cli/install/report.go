package install

import (
	"context"
	"fmt"
	"strings"

	"github.com/sentinel/sentinel/internal/sandbox"
)

// SandboxStatus is the result of the sandbox's self-test.
type SandboxStatus struct {
	IsWorking bool   `json:"works"`
	Error     string `json:"error,omitempty"`
}

// CheckSandbox runs the sandbox's self-test.
func CheckSandbox(ctx context.Context) *SandboxStatus {
	if err := sandbox.SelfTest(ctx); err != nil {
		return &SandboxStatus{Error: err.Error()}
	}
	return &SandboxStatus{IsWorking: true}
}

func (s SandboxStatus) String() string {
	if s.IsWorking {
		return "works"
	}
	return s.Error + ". Until that is fixed, shell commands ask for approval unless they only read the workspace"
}

func (s Status) String() string {
	switch {
	case s.IsGuarded:
		return s.Title + ": guarded"
	case s.IsInstalled:
		return s.Title + ": not guarded, although the hooks are installed"
	}
	return fmt.Sprintf("%s: not guarded; run `sentinel install %s`", s.Title, s.Client)
}

// Report is the result of `sentinel install` or `sentinel uninstall`.
type Report struct {
	Agents   []Status       `json:"agents"`
	Sandbox  *SandboxStatus `json:"sandbox,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`

	commandPrefix string // empty after uninstalling
}

// NewInstallReport returns the report of an installation that had the result statuses. commandPrefix
// starts a command that uses the hooks' store.
func NewInstallReport(ctx context.Context, statuses []Status, options Options, commandPrefix string) Report {
	report := Report{Agents: statuses, Sandbox: CheckSandbox(ctx), commandPrefix: commandPrefix}
	if repository := findRepository(options.Binary, options.Home); repository != "" {
		report.Warnings = append(report.Warnings, fmt.Sprintf("the hooks run %s unconfined, and a build or checkout in the repository %s can replace it; "+
			"move the binary to a directory such as ~/.local/bin, and run `sentinel install` again", options.Binary, repository))
	}
	return report
}

func (r Report) String() string {
	var text strings.Builder
	writeLine := func(label, line string) { fmt.Fprintf(&text, "%-12s %s\n", label, line) }
	isChanged := false
	for _, status := range r.Agents {
		writeLine(status.Title, status.describeChange()+" "+status.Path)
		isChanged = isChanged || status.Change != Unchanged
		for _, obstacle := range status.Obstacles {
			writeLine("  To do", obstacle)
		}
		if status.Note != "" {
			writeLine("  Note", status.Note)
		}
	}
	if r.Sandbox != nil {
		writeLine("Sandbox", r.Sandbox.String())
	}
	for _, warning := range r.Warnings {
		writeLine("Warning", warning)
	}
	if isChanged {
		text.WriteString("\nRestart any agent that is running.")
	} else {
		text.WriteString("\nNothing was changed.")
	}
	if r.commandPrefix != "" {
		fmt.Fprintf(&text, " To approve calls as they are made, keep `%s approvals watch` open in another terminal.", r.commandPrefix)
	}
	return strings.TrimSpace(text.String())
}

func (s Status) describeChange() string {
	switch {
	case s.Change == Added:
		return "added the hooks to"
	case s.Change == Updated:
		return "updated the hooks in"
	case s.Change == Removed:
		return "removed the hooks from"
	case s.IsInstalled:
		return "the hooks are already in"
	}
	return "Sentinel has no hooks in"
}
