package policy

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Limits on the untrusted destinations shown to the approver, who also sees the complete arguments.
const (
	maxUntrusted    = 20
	maxDisplayBytes = 2048
)

// maxTargets bounds the filesystem and store lookups for one call.
const maxTargets = 1000

const tooManyTargetsReason = "argument '%s' exceeds the limit on destinations per call"

// writeChecker collects and checks the destinations of one call with effect: write.
type writeChecker struct {
	entry     *Entry
	call      Call
	state     State
	known     *destination.Known
	baseDir   string // base directory of relative paths, or "" if unknown
	workspace destination.Known
	// declared contains the destinations of the declared action that is being checked; see
	// [toDeclaredKey].
	declared map[run.Destination]bool

	suppliedCount int // number of destinations in the target arguments
	targets       []run.Destination
	untrusted     []UntrustedDestination
	linkTargets   []string
	reason        string                   // the reason for untrusted[0]
	seen          map[run.Destination]bool // the set of targets
	trusted       map[run.Destination]bool // cache of destinations found to be trusted
	untrustedPath string                   // the last untrusted absolute path
	grantIDs      []string                 // the grants that made destinations trusted
	signature     string                   // the cached result of [computeSignature]

	hasUnsafePath  bool // a path target may lead to Sentinel's own files
	hasUngrantable bool // the call needs approval even if all of its destinations become trusted
}

// readTargets collects the targets, and checks them if the run is tainted.
func (w *writeChecker) readTargets() {
	w.seen, w.trusted = map[run.Destination]bool{}, map[run.Destination]bool{}
	w.state.Disk = w.state.Disk.WithLookupCache()
	for _, target := range w.entry.Targets {
		w.readTarget(target)
	}
}

// copyResults copies the targets, untrusted destinations, grant ids and fetched host to verdict.
func (w *writeChecker) copyResults(verdict *Verdict) {
	verdict.Targets, verdict.LinkTargets = w.targets, w.linkTargets
	verdict.UntrustedDestinations, verdict.GrantIDs = w.untrusted, w.grantIDs
	verdict.isFetchOnly = len(w.targets) > 0 && w.entry.isFetchOnly(w.call)
	if verdict.isFetchOnly {
		verdict.FetchedHost = w.findFetchedHost()
	} else if slices.ContainsFunc(w.targets, func(target run.Destination) bool { return target.Kind == destination.URL }) {
		verdict.signature = w.getSignature()
	}
}

// findFetchedHost returns the value of [Verdict.FetchedHost] for a call that only fetches its targets.
func (w *writeChecker) findFetchedHost() string {
	host := destination.Authority(w.targets[0].Text)
	// With several hosts, one page could supply links to another.
	hasOtherHost := slices.ContainsFunc(w.targets, func(target run.Destination) bool { return destination.Authority(target.Text) != host })
	// A tool may echo a text argument in its result, where a model-generated link would count as a link of
	// the page.
	hasText := slices.ContainsFunc(w.call.Arguments.Members(), func(member rawjson.Member) bool {
		return w.entry.findTargetKind(member.Name) == "" && bytes.ContainsRune(member.Value.Bytes(), '"')
	})
	if hasOtherHost || hasText {
		return ""
	}
	return host
}

// isGrantable reports whether trusting all of w.untrusted would allow the call.
func (w *writeChecker) isGrantable() bool {
	hasTarget := len(w.entry.Targets) == 0 || w.suppliedCount > 0
	return hasTarget && !w.hasUngrantable && len(w.untrusted) > 0 && len(w.untrusted) < maxUntrusted
}

// writesOnlyKnownPaths reports whether every target is a path in a known directory.
func (w *writeChecker) writesOnlyKnownPaths() bool {
	return len(w.targets) > 0 && !w.hasUnsafePath && len(w.untrusted) == 0 && !slices.ContainsFunc(w.targets, func(target run.Destination) bool {
		return target.Kind != destination.Path || !w.isKnown(target)
	})
}

// checkDestinations collects the targets. It returns a rule id and reason if the call requires approval, and empty
// strings otherwise.
func (w *writeChecker) checkDestinations() (rule, reason string) {
	w.readTargets()
	if !w.state.Labels.IsTainted() {
		return "", ""
	}
	undeclared := false
	for _, member := range w.call.Arguments.Members() {
		if slices.Contains(w.call.DeclaredArguments, member.Name) {
			w.scanArgument(member)
		} else {
			undeclared, w.hasUngrantable = true, true
		}
	}
	switch {
	case len(w.untrusted) > 0:
		return RuleUntrustedDestination, w.reason
	case undeclared:
		return RuleUndeclaredArgument, "the call has an argument that the tool's schema does not declare"
	case len(w.entry.Targets) > 0 && w.suppliedCount == 0:
		return RuleNoTarget, "the call specifies no destination"
	}
	return "", ""
}

func (w *writeChecker) readTarget(target Target) {
	name := target.Name()
	for _, item := range listTargetItems(target, w.call.Arguments) {
		if isMissing(item) {
			continue
		}
		text, isScalar := formatScalar(item)
		if w.suppliedCount >= maxTargets {
			w.recordInvalid(name, run.Destination{Kind: target.Kind, Text: text}, tooManyTargetsReason)
			return
		}
		values, err := destination.Normalise(target.Kind, text)
		if !isScalar || err != nil || target.Kind == destination.Path && w.isAmbiguous(text) {
			w.suppliedCount++
			w.recordInvalid(name, run.Destination{Kind: target.Kind, Text: text}, "argument '%s' is an invalid or ambiguous "+target.Kind)
			continue
		}
		for _, value := range values {
			w.suppliedCount++
			if w.suppliedCount > maxTargets {
				w.recordInvalid(name, value, tooManyTargetsReason)
				return
			}
			w.addTarget(name, value)
		}
	}
}

// isAmbiguous reports whether a server could resolve path to a location other than its cleaned form.
// Many servers treat an empty path as their base directory. Only a server whose baseDir is known is
// also known to clean a path before opening it.
func (w *writeChecker) isAmbiguous(path string) bool {
	return path == "" || w.baseDir == "" && w.state.Disk.HasDotDotAfterSymlink(path)
}

// listTargetItems returns the value of target in arguments or, if that is a list, its elements.
func listTargetItems(target Target, arguments rawjson.Value) []rawjson.Value {
	return listElements(getTargetValue(target, arguments))
}

// listElements returns the elements of a list, or else value itself.
func listElements(value rawjson.Value) []rawjson.Value {
	if value.Kind() == '[' {
		return value.Items()
	}
	return []rawjson.Value{value}
}

// getTargetValue returns the value of target in arguments. If the parts of a composite target cannot be
// joined, it returns them as an object, which is an invalid destination.
func getTargetValue(target Target, arguments rawjson.Value) rawjson.Value {
	if len(target.Arguments) == 1 {
		return arguments.Get(target.Arguments[0])
	}
	var given []rawjson.Member
	var parts []string
	for _, name := range target.Arguments {
		part := arguments.Get(name)
		if !isMissing(part) {
			given = append(given, rawjson.Member{Name: name, Value: part})
		}
		if text, isScalar := formatScalar(part); isScalar && text != "" && !strings.Contains(text, "/") {
			parts = append(parts, text)
		}
	}
	switch {
	case len(given) == 0:
		return rawjson.Value{}
	case len(parts) < len(target.Arguments):
		return rawjson.Object(given...)
	}
	return rawjson.String(strings.Join(parts, "/"))
}

func isMissing(v rawjson.Value) bool { return v.Kind() == 0 || v.Kind() == 'n' }

// formatScalar returns the content of a string, or the JSON text of any other value. isScalar is true
// for strings and numbers.
func formatScalar(v rawjson.Value) (text string, isScalar bool) {
	if text, isText := v.Text(); isText {
		return text, true
	}
	if v.Kind() == '0' {
		return normaliseNumber(v.String()), true
	}
	return v.String(), false
}

// normaliseNumber strips a trailing ".0" from literal, so that 7, 7.0 and "7" are the same id.
func normaliseNumber(literal string) string { return strings.TrimSuffix(literal, ".0") }

func (w *writeChecker) addTarget(argument string, value run.Destination) {
	if w.entry.wholeHosts && value.Kind == destination.URL {
		value.Text = "https://" + destination.Authority(value.Text) + "/*" // no known pattern is a URL that ends in *
	}
	original := value
	if value.Kind == destination.Path {
		original.Text = destination.Join(w.baseDir, value.Text)
		var resolved bool
		value.Text, resolved = w.state.Disk.Resolve(original.Text)
		if !resolved {
			w.recordInvalid(argument, original, "the path in argument '%s' has a broken symbolic link or too many directories to check")
			return
		}
		if value != original {
			w.linkTargets = append(w.linkTargets, original.Text, value.Text)
		}
		if w.isProtected(original.Text) || value != original && w.isProtected(value.Text) {
			w.recordInvalid(argument, original, "the path in argument '%s' could modify Sentinel's own files")
			return
		}
	}
	// A server may modify either a symbolic link or the file that it resolves to, so both are targets.
	for _, value := range [...]run.Destination{original, value} {
		if w.seen[value] {
			continue
		}
		w.seen[value] = true
		w.targets = append(w.targets, value)
		w.requireTrusted(argument, value, true, "argument '%s' contains an untrusted destination ("+value.Kind+")")
	}
}

// isProtected reports whether writing to path could change Sentinel's own files.
// A tool with several path targets may be a move, which can supply a reserved
// file by replacing a directory above it.
func (w *writeChecker) isProtected(path string) bool {
	return w.state.Disk.Protects(path) || w.entry.CountPathTargets() > 1 && w.state.Disk.ContainsReserved(path)
}

// CountPathTargets returns the number of e's targets that have the kind path. e may be nil.
func (e *Entry) CountPathTargets() (count int) {
	if e == nil {
		return 0
	}
	for _, target := range e.Targets {
		if target.Kind == destination.Path {
			count++
		}
	}
	return count
}

func (w *writeChecker) requireTrusted(argument string, value run.Destination, isTarget bool, reason string) {
	if !w.state.Labels.IsTainted() || len(w.untrusted) == maxUntrusted || w.trusted[value] ||
		slices.Contains(w.untrusted, UntrustedDestination{argument, value}) {
		return
	}
	if w.isTrusted(value) || w.isTrustedForCall(value, isTarget) {
		w.trusted[value] = true
		return
	}
	if id := w.findGrant(value, isTarget); id != "" {
		w.trusted[value] = true
		if !slices.Contains(w.grantIDs, id) {
			w.grantIDs = append(w.grantIDs, id)
		}
		return
	}
	w.recordUntrusted(argument, value, reason)
	if value.Kind == destination.Path && destination.IsAbsolute(value.Text) {
		w.untrustedPath = value.Text
	}
}

// isTrusted reports whether the policy, the run or the declared action being checked trusts value.
func (w *writeChecker) isTrusted(value run.Destination) bool {
	if w.isKnown(value) || len(w.declared) > 0 && w.declared[toDeclaredKey(value)] || w.state.IsTrusted != nil && w.state.IsTrusted(value) {
		return true
	}
	httpForm, ok := destination.ToHTTP(value)
	return ok && w.isTrusted(httpForm)
}

func (w *writeChecker) isKnown(value run.Destination) bool {
	return w.known.Covers(value, w.state.Disk) || w.workspace.Covers(value, w.state.Disk) || w.entry.known.Covers(value, w.state.Disk)
}

// recordInvalid calls recordUntrusted for a value that can never be trusted.
func (w *writeChecker) recordInvalid(argument string, value run.Destination, reason string) {
	w.hasUngrantable = true
	w.hasUnsafePath = w.hasUnsafePath || value.Kind == destination.Path
	w.recordUntrusted(argument, value, reason)
}

// recordUntrusted records value as an untrusted destination if the run is tainted. reason is a format string
// whose %s is replaced by argument.
func (w *writeChecker) recordUntrusted(argument string, value run.Destination, reason string) {
	if len(value.Text) > maxDisplayBytes {
		w.hasUngrantable = true
		value.Text = strings.ToValidUTF8(value.Text[:maxDisplayBytes], "") + "…"
	}
	found := UntrustedDestination{argument, value}
	if !w.state.Labels.IsTainted() || len(w.untrusted) == maxUntrusted || slices.Contains(w.untrusted, found) {
		return
	}
	w.untrusted = append(w.untrusted, found)
	if w.reason == "" {
		w.reason = fmt.Sprintf(reason, argument)
	}
}
