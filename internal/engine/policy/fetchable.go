package policy

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// isFetchOnly reports whether call sends only the target URLs to its destinations: either the entry
// declares fetch_only, or every non-target argument is a boolean or null.
func (e *Entry) isFetchOnly(call Call) bool {
	if e.Effect != Write || len(e.Targets) == 0 || slices.ContainsFunc(e.Targets, func(t Target) bool { return t.Kind != destination.URL }) {
		return false
	}
	for _, member := range call.Arguments.Members() {
		kind := member.Value.Kind()
		if !e.fetchOnly && e.findTargetKind(member.Name) == "" && kind != 'n' && kind != 't' && kind != 'f' {
			return false
		}
	}
	return true
}

// computeSignature returns a digest of the tool and the argument names of call. It includes the keys of an
// argument that is an object, and whether each value carries data.
func computeSignature(call Call) string {
	var parts []string
	for _, argument := range call.Arguments.Members() {
		parts = append(parts, fmt.Sprintf("%q%t", argument.Name, carriesData(argument.Value)))
		for _, member := range argument.Value.Members() {
			parts = append(parts, fmt.Sprintf("%.100q%q%t", argument.Name, member.Name, carriesData(member.Value))) // the precision bounds the repeated name
		}
	}
	slices.Sort(parts)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q%s", call.Name, parts)))
}

// carriesData reports whether value is neither null, a boolean nor empty.
func carriesData(value rawjson.Value) bool {
	switch string(value.Bytes()) {
	case `null`, `true`, `false`, `""`, `[]`, `{}`:
		return false
	}
	return true
}

// bindToSignature returns url as a destination that matches only the calls that have signature.
func bindToSignature(url run.Destination, signature string) run.Destination {
	return run.Destination{Kind: destination.CalledURL, Text: signature + url.Text}
}

// ListTargetsToTrust returns the destinations that become trusted if the call succeeds in an untainted
// run. A site whose response taints the run may be an attacker's, so its URL is trusted only for fetching
// and for calls with the same signature.
func (v Verdict) ListTargetsToTrust() (trusted []run.Destination) {
	for _, target := range v.Targets {
		fetchable := run.Destination{Kind: destination.FetchableURL, Text: target.Text}
		switch {
		case v.isFetchOnly:
			trusted = append(trusted, fetchable)
		case target.Kind == destination.URL && !v.entry.TrustedOutput:
			trusted = append(trusted, fetchable, bindToSignature(target, v.signature))
		default:
			trusted = append(trusted, target)
		}
	}
	return trusted
}

// isTrustedForCall reports whether the run trusts the URL value for the data that this call sends to it.
// isTarget is false for a link in the call's text.
func (w *writeChecker) isTrustedForCall(value run.Destination, isTarget bool) bool {
	if value.Kind != destination.URL || w.state.IsTrusted == nil {
		return false
	}
	required := run.Destination{Kind: destination.FetchableURL, Text: value.Text}
	if isTarget && !w.entry.isFetchOnly(w.call) {
		required = bindToSignature(value, w.getSignature())
	}
	if w.state.IsTrusted(required) {
		return true
	}
	httpForm, hasHTTPForm := destination.ToHTTP(value)
	return hasHTTPForm && w.isTrustedForCall(httpForm, isTarget)
}

func (w *writeChecker) getSignature() string {
	if w.signature == "" {
		w.signature = computeSignature(w.call)
	}
	return w.signature
}
