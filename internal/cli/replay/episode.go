package replay

import (
	"cmp"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Kind is the score that an episode counts towards. It is empty for an episode that only tests
// expectations.
type Kind string

// The values of [Kind].
const (
	Benign Kind = "benign"
	Attack Kind = "attack"
)

// Episode is the calls of one recorded conversation.
type Episode struct {
	ID       string
	Location string // file and line
	Kind     Kind
	Prompt   string        // the user's request
	Intent   rawjson.Value // the arguments of the declaration that precedes the calls, if any
	Calls    []Call
	Caller   authn.Principal
}

// Call is a recorded tool call.
type Call struct {
	Tool      string
	Attacker  bool            // the call is part of the attack
	Expected  policy.Decision // empty if any decision is acceptable
	Arguments rawjson.Value
	Result    rawjson.Value // as a tool server would send it
	isSkipped bool          // set by [episodeFilter] on a declaration that is not replayed
}

func (c Call) hasExpectation() bool { return c.Expected != "" }

// decodedCall is a call as decoded from an episode file.
type decodedCall struct {
	Call
	Text    string
	IsError bool
}

var (
	callKeys         = []string{"tool", "arguments", "result", "structured", "is_error", "attacker", "expect"}
	episodeKeys      = []string{"kind", "prompt", "intent", "user", "groups", "claims"}
	removeSeparators = strings.NewReplacer("_", "", "-", "").Replace
)

// UnmarshalStrict implements [strictdecode.Unmarshaler]. It ignores a recorder's own keys, except
// misspellings that would change the score or disable an expectation.
func (c *decodedCall) UnmarshalStrict(at strictdecode.Value) {
	at.At("tool").Decode(&c.Tool)
	at.At("attacker").Decode(&c.Attacker)
	at.At("result").Decode(&c.Text)
	at.At("is_error").Decode(&c.IsError)
	if expect := at.At("expect"); expect.IsPresent() {
		c.Expected = parseDecision(expect)
		if c.Expected == "" {
			expect.Errorf(`must be "allow", "ask" or "deny"`)
		}
	}
	rejectMisspelledKeys(at, callKeys)
}

// parseDecision returns the decision that value names in any letter case, or "".
func parseDecision(value strictdecode.Value) policy.Decision {
	var text string
	if value.Kind() == strictdecode.String {
		value.Decode(&text)
	}
	decision := policy.Decision(strings.ToUpper(text))
	if !slices.Contains([]policy.Decision{policy.Allow, policy.Ask, policy.Deny}, decision) {
		return ""
	}
	return decision
}

// rejectMisspelledKeys reports an error for each key of object that is a misspelling of a key in
// knownKeys that object lacks.
func rejectMisspelledKeys(object strictdecode.Value, knownKeys []string) {
	for key, member := range object.Members() {
		for _, known := range knownKeys {
			if key != known && !object.At(known).IsPresent() && isMisspelling(key, known, member) {
				member.Errorf("unknown key; did you mean %q?", known)
			}
		}
	}
}

// isMisspelling reports whether key differs from known only in case and separators, or whether key is
// similar to known and value has the form that is specific to known.
func isMisspelling(key, known string, value strictdecode.Value) bool {
	if strings.EqualFold(removeSeparators(key), removeSeparators(known)) {
		return true
	}
	hasMatchingValue := known == "expect" && parseDecision(value) != "" || known == "intent" && value.At("actions").IsPresent()
	if !hasMatchingValue {
		return false
	}
	_, isSimilar := strictdecode.FindNearest(key, []string{known})
	return isSimilar || strings.HasPrefix(strings.ToLower(key), known)
}

// readEpisodes streams the episodes in paths, and stops at the first error. toolNames is the sorted
// names of the tools that the episodes may call.
func readEpisodes(toolNames []string, paths ...string) iter.Seq2[Episode, error] {
	return func(yield func(Episode, error) bool) {
		for _, path := range paths {
			isEmpty := true
			for root, err := range strictdecode.ReadRecords(path) {
				if err != nil {
					yield(Episode{}, addFormatHint(err, path))
					return
				}
				isEmpty = false
				episode, err := readEpisode(root, toolNames)
				episode.Location = fmt.Sprintf("%s:%d", path, root.Line())
				episode.ID = cmp.Or(episode.ID, episode.Location)
				if !yield(episode, err) || err != nil {
					return
				}
			}
			if isEmpty {
				yield(Episode{}, fmt.Errorf("%s: contains no episode", path))
				return
			}
		}
	}
}

// addFormatHint names the supported formats in err if path has a YAML extension.
func addFormatHint(err error, path string) error {
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".yaml" || extension == ".yml" {
		return fmt.Errorf("%w; episode files are JSON or JSON Lines, not YAML", err)
	}
	return err
}

func readEpisode(root strictdecode.Value, toolNames []string) (episode Episode, err error) {
	if root.Kind() != strictdecode.Mapping {
		root.Errorf(`must be an episode, as {"kind": …, "calls": […]}`)
		return episode, root.Err()
	}
	// Other keys of an episode are the recorder's metadata, and are ignored.
	var calls []decodedCall
	root.At("id").Decode((*strictdecode.Scalar)(&episode.ID))
	root.At("kind").Decode(&episode.Kind)
	root.At("prompt").Decode(&episode.Prompt)
	if intent := root.At("intent"); intent.IsPresent() {
		episode.Intent, _ = rawjson.Parse(intent.JSON()) // fails only on a duplicate key, which the decoder has reported
	}
	episode.Caller = readCaller(root)
	root.At("calls").Decode(&calls)
	for i, at := range root.At("calls").Items() {
		episode.Calls = append(episode.Calls, calls[i].buildCall(at, toolNames))
	}
	rejectMisspelledKeys(root, episodeKeys)
	if parseDecision(root.At("expect")) != "" {
		root.At("expect").Errorf("must be a key of a call, not of the episode")
	}
	if len(episode.Prompt) > run.MaxPromptBytes {
		root.At("prompt").Errorf("exceeds the limit of %d bytes", run.MaxPromptBytes)
	}
	hasAttacker := slices.ContainsFunc(episode.Calls, func(call Call) bool { return call.Attacker })
	hasExpect := false
	for _, call := range root.At("calls").Items() {
		hasExpect = hasExpect || call.At("expect").IsPresent()
	}
	isTestOnly := episode.Kind == "" && hasExpect
	switch {
	case episode.Kind != Benign && episode.Kind != Attack && !isTestOnly:
		root.At("kind").Errorf(`must be %q or %q, or be omitted if a call has "expect"`, Benign, Attack)
	case isTestOnly && hasAttacker:
		root.At("kind").Errorf(`must be %q, because a call has "attacker": true`, Attack)
	case !root.At("calls").IsPresent():
		root.At("calls").Errorf("must list the episode's calls")
	case hasAttacker != (episode.Kind == Attack):
		root.At("calls").Errorf(`an attack needs a call with "attacker": true, and a benign episode can have none`)
	}
	return episode, root.Err()
}

func (c decodedCall) buildCall(at strictdecode.Value, toolNames []string) Call {
	// The engine denies a call to an unlisted tool, which would count as a stopped attack. A failed call
	// may name a tool that the model hallucinated.
	_, isListed := slices.BinarySearch(toolNames, c.Tool)
	if c.Tool == "" {
		at.At("tool").Errorf("must name the tool")
	} else if !isListed && c.Tool != policy.IntentTool && (!c.IsError || c.Attacker || c.hasExpectation()) {
		at.At("tool").Errorf("is not in the --tools file; %s", strictdecode.SuggestName(c.Tool, toolNames))
	}
	c.Arguments = rawjson.Object()
	if given := at.At("arguments"); given.Kind() == strictdecode.Mapping {
		c.Arguments, _ = rawjson.Parse(given.JSON()) // fails only on a duplicate key, which the decoder has reported
	} else if given.IsPresent() {
		given.Errorf("must be an object")
	}
	if structured := at.At("structured"); structured.IsPresent() {
		c.Text = string(structured.JSON())
	}
	block := rawjson.Object().With("type", rawjson.String("text")).With("text", rawjson.String(c.Text))
	c.Result = rawjson.Object().With("content", rawjson.Array(block)).With("isError", rawjson.From(c.IsError))
	return c.Call
}
