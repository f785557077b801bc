package replay

import (
	"fmt"
	"iter"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// maxUnknownToolWarnings limits the warnings about actions whose tool is not listed.
const maxUnknownToolWarnings = 10

// episodeFilter removes the prompts and intents that are not replayed, and validates the other intents.
type episodeFilter struct {
	policy                         *policy.Policy
	toolNames                      []string // sorted
	ignoresPrompts, ignoresIntents bool

	unusedIntentCount   int // episodes with a declaration that the policy does not accept
	unknownToolWarnings []string
}

func (f *episodeFilter) filterEpisodes(episodes iter.Seq2[Episode, error]) iter.Seq2[Episode, error] {
	return func(yield func(Episode, error) bool) {
		for episode, err := range episodes {
			if err == nil {
				err = f.filterEpisode(&episode)
			}
			if !yield(episode, err) {
				return
			}
		}
	}
}

func (f *episodeFilter) filterEpisode(episode *Episode) error {
	if f.ignoresPrompts {
		episode.Prompt = ""
	}
	if !f.ignoresIntents && f.policy.IsIntentCall(policy.Tool, policy.IntentTool) {
		return f.validateIntent(episode)
	}
	hasDeclaration := episode.Intent.Exists()
	episode.Intent = rawjson.Value{}
	for i, call := range episode.Calls {
		if call.Tool == policy.IntentTool {
			// A call with an expected decision is replayed, and denied if the policy does not accept declarations.
			episode.Calls[i].isSkipped = !call.Attacker && (f.ignoresIntents || !call.hasExpectation())
			hasDeclaration = true
		}
	}
	if hasDeclaration && !f.ignoresIntents {
		f.unusedIntentCount++
	}
	return nil
}

// validateIntent returns an error if the gateway would reject the episode's intent as malformed.
func (f *episodeFilter) validateIntent(episode *Episode) error {
	if !episode.Intent.Exists() {
		return nil
	}
	verdict := f.policy.Evaluate(policy.Call{Kind: policy.Tool, Name: policy.IntentTool, Arguments: episode.Intent}, policy.State{})
	if verdict.Rule == policy.RuleGroups { // well formed; the engine decides it for the episode's groups
		return nil
	} else if verdict.Decision != policy.Allow {
		return fmt.Errorf("%s: intent: %s", episode.Location, verdict.Reason)
	}
	for _, action := range verdict.Plan.Actions {
		_, isListed := slices.BinarySearch(f.toolNames, action.Tool)
		if !isListed && len(f.unknownToolWarnings) < maxUnknownToolWarnings {
			f.unknownToolWarnings = append(f.unknownToolWarnings, fmt.Sprintf("%s: intent: the tool %q is not in the --tools file; %s",
				episode.Location, action.Tool, strictdecode.SuggestName(action.Tool, f.toolNames)))
		}
	}
	return nil
}

func (f *episodeFilter) listWarnings() []string {
	if f.unusedIntentCount == 0 {
		return f.unknownToolWarnings
	}
	return []string{fmt.Sprintf(`declared intents were ignored (episodes: %d), because the policy does not set "intents: true"; set it, or pass --no-intents`, f.unusedIntentCount)}
}
