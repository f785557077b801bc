package check

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sentinel/sentinel/internal/cli/install"
	"github.com/sentinel/sentinel/internal/engine/policy/lint"
	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/pin"
)

// Report is the result of [Run].
type Report struct {
	OK             bool     `json:"ok"`
	Config         string   `json:"config"` // the configuration file's path, or ""
	DataDir        string   `json:"data_dir"`
	IsStoreSkipped bool     `json:"-"` // the store is PostgreSQL and the check is offline
	HasStore       bool     `json:"has_store"`
	Offline        bool     `json:"offline"`
	RateLimits     int      `json:"rate_limits"`
	Envoy          *Envoy   `json:"envoy,omitempty"`
	Servers        []Server `json:"servers"` // the servers that responded
	Policies       []Policy `json:"policies"`

	Agents  []install.Status       `json:"agents,omitempty"`
	Sandbox *install.SandboxStatus `json:"sandbox,omitempty"` // nil if the user has no coding agent

	Pending  []pin.Pending `json:"pending"`
	Warnings []string      `json:"warnings"` // excludes the warnings in Policies
	Problems []string      `json:"problems"`
}

// NewErrorReport returns the report of a check that err stopped, with one problem
// for each line of err.
func NewErrorReport(err error, options Options) *Report {
	return &Report{Offline: options.Offline, Problems: strings.Split(err.Error(), "\n")}
}

// Envoy summarizes envoy.config_directory.
type Envoy struct {
	Domains    int `json:"domains"`
	RateLimits int `json:"rate_limits"`
}

// Server is a tool server that was listed.
type Server struct {
	Name  string `json:"name"`
	Tools int    `json:"tools"`
}

// Policy is an active policy with its lint report.
type Policy struct {
	Source      string   `json:"source"`
	Version     int64    `json:"policy_version"`
	Tenants     []string `json:"tenants"` // empty for the default policy
	IsObserving bool     `json:"observe_mode"`
	lint.Report
}

func (r *Report) countWarnings() int {
	warnings := len(r.Warnings)
	for _, p := range r.Policies {
		warnings += len(p.Warnings)
	}
	return warnings
}

// Err returns an error with the problem and warning counts if the check failed, or nil.
func (r *Report) Err() error {
	if !r.OK {
		return errors.New("the check failed: " + r.formatTotals())
	}
	return nil
}

func (r *Report) formatTotals() string {
	return formatCount(len(r.Problems), "problem") + ", " + formatCount(r.countWarnings(), "warning")
}

func formatCount(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func (r *Report) String() string {
	var text strings.Builder
	writeLine := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-8s %s\n", label, escape.Line(fmt.Sprintf(format, args...)))
	}
	writeLine("Config", "%s", cmp.Or(r.Config, "no file"))
	stored := map[bool]string{true: "the store opens", false: "no store yet"}[r.HasStore]
	if r.IsStoreSkipped {
		stored = "not contacted"
	}
	writeLine("Data", "%s (%s)", r.DataDir, stored)
	if r.Envoy != nil {
		writeLine("Envoy", "%s, %s", formatCount(r.Envoy.Domains, "domain"), formatCount(r.Envoy.RateLimits, "rate limit"))
	}
	if r.RateLimits > 0 {
		writeLine("Limits", "%s", formatCount(r.RateLimits, "rate limit"))
	}
	for _, agent := range r.Agents {
		writeLine("Agent", "%s", agent)
	}
	if r.Sandbox != nil {
		writeLine("Sandbox", "%s", r.Sandbox)
	}
	for _, server := range r.Servers {
		writeLine("Server", "%s: %s", server.Name, formatCount(server.Tools, "tool"))
	}
	for _, p := range r.Policies {
		writeLine("Policy", "%s", p.formatTitle())
		if p.IsObserving {
			writeLine("", "observe mode is on: calls that need approval because of taint run without it")
		}
		if p.Intents {
			writeLine("", "intents are enabled: a call that matches a declared action is evaluated as a write")
		}
		for _, decision := range lint.TaintedDecisions {
			if names := p.listToolsWithDecision(decision); len(names) > 0 {
				writeLine("", "%s: %s", decisionHeadings[decision], strings.Join(names, ", "))
			}
		}
		for _, warning := range p.Warnings {
			writeLine("Warning", "%s", warning)
		}
	}
	for _, pending := range r.Pending {
		fmt.Fprint(&text, "\n", pending)
	}
	for _, warning := range r.Warnings {
		writeLine("Warning", "%s", warning)
	}
	for _, problem := range r.Problems {
		writeLine("Problem", "%s", problem)
	}
	if r.OK {
		writeLine("OK", "%s%s", r.formatTotals(), map[bool]string{true: "; offline, so tool servers and Redis were not checked"}[r.Offline])
	}
	return text.String()
}

var decisionHeadings = map[lint.TaintedDecision]string{
	lint.Allowed:          "once tainted, allowed",
	lint.AllowedIfTrusted: "once tainted, allowed for trusted destinations",
	lint.RequiresApproval: "once tainted, requires approval",
	lint.DecidedByRules:   "decided by its rules",
	lint.Denied:           "always denied",
}

func (p Policy) formatTitle() string {
	title := p.Source
	if p.Version > 0 {
		title += fmt.Sprint(", version ", p.Version)
	}
	if len(p.Tenants) > 0 {
		title += ", for " + strings.Join(p.Tenants, ", ")
	}
	return title
}

func (p Policy) listToolsWithDecision(decision lint.TaintedDecision) (names []string) {
	for _, tool := range p.Tools {
		if tool.TaintedDecision == decision {
			names = append(names, tool.Tool)
		}
	}
	return names
}
