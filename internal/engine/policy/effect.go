package policy

import (
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/credential"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

const taintedReasonPrefix = "approval required: the run is tainted and "

// effectChecker applies the built-in checks, and the grants that override them, to a call that no
// rule denies.
type effectChecker struct {
	policy  *Policy
	entry   *Entry
	call    Call
	state   State
	baseDir string // base directory of relative paths, or "" if unknown
	// usesActions is false while a declaration is evaluated.
	usesActions bool

	write *writeChecker // set for an entry with effect: write
	// targets contains the parsed targets of a write or a commit. It is nil for a commit without targets.
	targets *writeChecker
}

// applyChecks applies the built-in checks to verdict, which the entry's rules produced, and returns
// the result.
func (c *effectChecker) applyChecks(verdict Verdict) Verdict {
	rule, reason := c.checkEffect()
	if c.write != nil {
		c.targets = c.write
		c.write.copyResults(&verdict)
	} else if len(c.entry.Targets) > 0 {
		c.targets = c.newWriteChecker()
		c.targets.state.IsTrusted, c.targets.state.Grants = nil, nil // trust does not affect a commit
		c.targets.readTargets()
		verdict.LinkTargets = c.targets.linkTargets
	}
	readReason := c.checkReads()
	verdict.accessesProtectedPath = readReason != "" || c.targets != nil && c.targets.hasUnsafePath
	if readReason != "" && verdict.Decision == Allow {
		verdict = verdict.withDecision(Ask, RuleProtectedRead, taintedReasonPrefix+readReason)
	}
	if kind, found := c.findCredential(); found {
		credentialReason := fmt.Sprintf("the arguments contain a credential (%s)", kind)
		if verdict.Decision == Ask {
			return verdict.withDecision(Ask, verdict.Rule, verdict.Reason+"; "+credentialReason)
		}
		return verdict.withDecision(Ask, RuleCredential, taintedReasonPrefix+credentialReason)
	}
	if verdict.Decision == Ask {
		return verdict // no grant overrides a rule
	}
	hasUnreviewed := c.state.Labels.IsTainted() && c.entry.hasUnreviewedArgument(c.call)
	if rule == RuleCommit && !hasUnreviewed {
		if grantIDs, isTrusted := c.isInputPageTrusted(); isTrusted {
			verdict.GrantIDs, verdict.Reason = grantIDs, "the open page is on a trusted host"
			return verdict
		}
	}
	if hasUnreviewed && rule == "" {
		rule, reason = RuleUnreviewedArgument, "the call has an argument that is not among the policy entry's reviewed arguments"
	}
	if c.usesActions && !hasUnreviewed && c.entry.Effect != Read {
		if actionID, otherIDs := c.findAction(rule == ""); actionID != "" {
			verdict.ActionID, verdict.Reason = actionID, "the call matches a declared action"
			verdict.GrantIDs = slices.Concat([]string{actionID}, verdict.GrantIDs, otherIDs)
			return verdict
		}
	}
	if rule == "" {
		return verdict
	}
	if id := c.findToolGrant(); id != "" {
		verdict.GrantIDs, verdict.Reason = []string{id}, "a grant covers the tool with any arguments"
		return verdict
	}
	verdict.GrantIDs, verdict.GrantOptions = nil, c.listGrantOptions(hasUnreviewed)
	if c.write != nil && c.write.untrustedPath != "" {
		verdict.Hint = c.policy.getPathHint(c.write.untrustedPath, c.write.workspace)
	}
	return verdict.withDecision(Ask, rule, taintedReasonPrefix+reason)
}

// checkEffect returns a rule id and reason if the entry's effect makes the call need approval.
func (c *effectChecker) checkEffect() (rule, reason string) {
	switch {
	case c.entry.Effect == Write:
		c.write = c.newWriteChecker()
		return c.write.checkDestinations()
	case !c.state.Labels.IsTainted():
	case c.call.Kind == Resource && c.entry.Effect == "":
		if !c.call.Listed {
			return RuleUnlistedResource, "the server did not list this resource"
		}
	case c.entry.PageAccess == Interact:
		return RuleCommit, "the call may send input to a page that is not on a trusted host"
	case c.entry.Effect == Commit:
		return RuleCommit, `the policy entry has effect "commit"`
	case c.entry.isCommit():
		return RuleCommit, "the policy entry has no effect set"
	}
	return "", ""
}

func (c *effectChecker) newWriteChecker() *writeChecker {
	w := &writeChecker{entry: c.entry, call: c.call, state: c.state, known: &c.policy.known, baseDir: c.baseDir}
	if c.entry.wholeHosts {
		w.state.IsTrusted = nil // a result can trust a URL, but not its host
	}
	for _, directory := range c.call.Workspace {
		_ = w.workspace.Add(destination.Path, directory) // an invalid directory covers nothing
	}
	return w
}

// findCredential returns the kind of a credential in a tainted call's arguments. It skips a call that
// writes only to known directories, and an entry that ignores secrets.
func (c *effectChecker) findCredential() (kind credential.Kind, found bool) {
	if !c.state.Labels.IsTainted() || c.entry.ignoresArgumentSecrets || c.write != nil && c.write.writesOnlyKnownPaths() {
		return "", false
	}
	return credential.Find(c.call.Arguments.Bytes())
}

// hasUnreviewedArgument reports whether call passes an argument that the entry's
// arguments key omits, such as one that an upgrade of the server added.
func (e *Entry) hasUnreviewedArgument(call Call) bool {
	return e.ReviewedArguments != nil &&
		slices.ContainsFunc(call.Arguments.Members(), func(member rawjson.Member) bool {
			return !isMissing(member.Value) && !slices.Contains(e.ReviewedArguments, member.Name)
		})
}

// acceptsToolGrant reports whether a grant of [run.WidthTool] can allow the call. It is false for a
// call that could modify Sentinel's own files.
func (c *effectChecker) acceptsToolGrant() bool {
	return c.call.Kind == Tool && (c.targets == nil || !c.targets.hasUnsafePath)
}

func (c *effectChecker) findToolGrant() string {
	if c.state.Grants == nil || !c.acceptsToolGrant() {
		return ""
	}
	return c.state.Grants.FindApproved([]run.Coverage{run.NewToolCoverage(run.WidthTool, c.call.Name)})
}

// listGrantOptions returns the grant options that would allow the call, narrowest first.
func (c *effectChecker) listGrantOptions(hasUnreviewed bool) (options []run.GrantOption) {
	if c.write != nil && c.write.isGrantable() && !hasUnreviewed {
		options = listDestinationOptions(c.write.untrusted, c.state.Disk)
	}
	if !hasUnreviewed {
		options = append(options, c.listPageOptions()...)
	}
	if c.acceptsToolGrant() {
		options = append(options, newGrantOption(run.WidthTool, []run.Coverage{run.NewToolCoverage(run.WidthTool, c.call.Name)}))
	}
	return options
}

func (p *Policy) getPathHint(path string, workspace destination.Known) string {
	const prefix = "To allow writes in a directory, the operator can "
	switch {
	case p.known.IsExcludedDotfile(path) || workspace.IsExcludedDotfile(path):
		return "A known directory does not cover dot-files, dot-directories or agents' instruction files"
	case p.isStarter:
		return prefix + "add `--known DIR` to Sentinel's command line, before the --"
	}
	return prefix + "list it in the policy, as `known: {path: [DIR]}`"
}
